"""A real `goant serve` process and its HTTP client. Its embedded Ray uses only loopback."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from goant.storage.atomic import write_text_atomically
from goant.storage.names import LEDGER_NAME
from tests.cluster.nodes import filter_running_processes, kill_process_tree
from tests.markets import GOANT_COMMAND

TOKEN = "a-token-for-tests"
FAULT_INJECTION_COMMAND = (sys.executable, str(Path(__file__).with_name("launcher.py")))
MANY_ROUND_SETTINGS = {"budget": 120, "round_width": 4, "options": {"opening_share": 0.1}}


def wait_until(condition, timeout_seconds=300, max_interval_seconds=0.5):
    """Return the first true value of `condition()`. Polling slows down, since it takes CPU."""
    start_time = time.monotonic()
    while not (value := condition()):
        elapsed_seconds = time.monotonic() - start_time
        assert elapsed_seconds < timeout_seconds, f"timed out after {timeout_seconds} s"
        time.sleep(min(0.05 + elapsed_seconds / 8, max_interval_seconds))
    return value


def get_error(response):
    """Return the status code and the invalid field of an error response."""
    return response.status_code, response.json().get("field")


class Server:
    """With `url`, the constructor waits for `/healthz` there, and not for Ray."""

    def __init__(self, data, runs, *arguments, token=TOKEN, command=GOANT_COMMAND, url=None):
        self.data, self.runs, self.url, self.token = Path(data), Path(runs), url, token
        self._command = [*command, "serve", "--data", data, "--runs", runs, "--port", 0, *arguments]
        self.start()

    def start(self):
        """Start the process. After `stop`, it listens on the same port again."""
        port_option = ["--port", self.url.rpartition(":")[2]] if self.url else []
        variables = {"GOANT_TOKEN": self.token, "GOANT_LEDGER": str(self.runs / LEDGER_NAME)}
        self._log_file = tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
        self._popen = subprocess.Popen(
            list(map(str, self._command + port_option)),
            stdout=self._log_file,
            stderr=subprocess.STDOUT,
            env=os.environ | variables,
        )
        self.process = psutil.Process(self._popen.pid)
        try:
            wait_until(self._has_started)
        except BaseException:
            if self._popen.poll() is None:
                kill_process_tree(self.process)
            raise
        self.url = self.url or self.find_log_value("GoAnt:")
        self.token = self.token or self.find_log_value("Token:")
        self.http = self.create_client(self.token)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return Path(self._log_file.name).read_text()

    def find_log_value(self, label):
        match = re.search(rf"^ *{label} +(\S+)\n", self.log, re.MULTILINE)
        return match and match[1]

    def create_client(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=180, trust_env=False)

    def submit_run(self, **body):
        response = self.http.post("/v1/runs", json={"data": "market.parquet", **body})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def get_run(self, run_id):
        return self.http.get(f"/v1/runs/{run_id}").raise_for_status().json()

    def count_runs(self):
        return self.http.get("/v1/runs").json()["total"]

    def wait_for_run(self, run_id, condition):
        """Return the run once it meets `condition`. Fail if it ends without meeting it."""

        def get_matching_run():
            run = self.get_run(run_id)
            if condition(run):
                return run
            assert run["status"] in ("queued", "running"), run
            return None

        return wait_until(get_matching_run)

    def wait_for_end(self, run_id):
        return self.wait_for_run(run_id, lambda run: run["status"] not in ("queued", "running"))

    def wait_for_job(self, job_id):
        """Return the job once it has ended."""

        def get_ended_job():
            job = self.http.get(f"/v1/jobs/{job_id}").raise_for_status().json()
            return job["status"] not in ("queued", "running") and job

        return wait_until(get_ended_job)

    def pause_searches(self, spent):
        """Pause each search after `spent` evaluations. Requires `FAULT_INJECTION_COMMAND`."""
        write_text_atomically(self.runs / ".pause", str(spent))

    def unpause_searches(self):
        (self.runs / ".pause").unlink(missing_ok=True)

    def list_descendants(self):
        return filter_running_processes(self.process.children(recursive=True))

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.http.close()
        self._popen.terminate()
        try:
            return self._popen.wait(60)
        except subprocess.TimeoutExpired:
            kill_process_tree(self.process)
            raise

    def _has_started(self):
        assert self._popen.poll() is None, self.log
        if self.url is None:
            return self.find_log_value("GoAnt:")
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False).is_success
        except httpx.TransportError:
            return False
