"""The process of a `LocalWorker`. Its argument is the file descriptor of its connection."""

import gc
import os
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from goant.errors import GoAntError
from goant.runs.jobs.tasks import execute_task


def serve_tasks(connection: Connection) -> None:
    spec, threads = connection.recv()
    context = spec.build_context(threads)
    gc.freeze()
    while True:
        task, run_path = connection.recv()
        try:
            result = execute_task(
                task, context, run_path, lambda progress: connection.send(("progress", progress))
            )
        except GoAntError as error:
            connection.send(("error", error))
        except Exception:
            connection.send(("error", RuntimeError(traceback.format_exc())))
        else:
            connection.send(("result", result))


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        serve_tasks(Connection(int(sys.argv[1])))
