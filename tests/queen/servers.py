"""An OpenAI-compatible server on loopback, whose responses a test supplies."""

import json
import math
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from goant.queen.model.question import format_answer

WAIT_TIMEOUT_SECONDS = 60


def build_completion(text, tokens=None):
    logprobs = tokens and {"content": tokens}
    return 200, {"choices": [{"message": {"content": text}, "logprobs": logprobs}]}


def build_token(text, **probabilities):
    alternatives = [{"token": other, "logprob": math.log(p)} for other, p in probabilities.items()]
    return {
        "token": text,
        "logprob": math.log(probabilities.get(text, 1)),
        "top_logprobs": alternatives,
    }


def build_plan_response(letter):
    """Give `letter` a probability of 0.75 among the plans, plus a token that is not a plan."""
    probabilities = {letter: 0.6, "G" if letter != "G" else "A": 0.2, "explorer": 0.2}
    tokens = [
        build_token('{"'),
        build_token("plan"),
        build_token('": "'),
        build_token(letter, **probabilities),
        build_token('"}'),
    ]
    return build_completion(format_answer(letter), tokens)


class MockServer(ThreadingHTTPServer):
    """`reply(number, body)` returns a status, a body (JSON, bytes or chunks) and any headers."""

    def __init__(self, reply, models):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.models = reply, models
        self.requests, self.keys = [], []
        self.condition = threading.Condition()
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        listing = {"data": [m if isinstance(m, dict) else {"id": m} for m in self.server.models]}
        self._send_response(*((200, listing) if self.path == "/v1/models" else (404, {})))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.condition:
            self.server.requests.append(body)
            self.server.keys.append(self.headers["Authorization"])
            number = len(self.server.requests)
            self.server.condition.notify_all()
        self._send_response(*self.server.reply(number, body))

    def _send_response(self, status, body, headers=()):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        with suppress(ConnectionError):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@contextmanager
def serve_model(reply=lambda number, body: build_plan_response("A"), models=("queen",)):
    with MockServer(reply, models) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@contextmanager
def reserve_closed_port():
    """Yield the URL of a port that this process has bound and does not listen on."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}/v1"
