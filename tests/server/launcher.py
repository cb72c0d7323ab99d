"""`goant serve` with fault injection.

- While RUNS/.pause exists, a search pauses once it has spent the number of evaluations in it,
  and a background job pauses after reporting its progress.
- While RUNS/.crash exists, the process of a search appends a line to it and kills itself.
- While RUNS/.reject exists, a valid background job fails before it computes anything.
- If GOANT_TEST_HANG_DASHBOARD is set, the embedded Ray never finishes starting.

Child processes import this module too, as their main module, so the patches also apply there.
"""

import os
import signal
import threading
import time

from goant.errors import RunError
from goant.server import ray_supervisor, run_worker
from goant.server.background.store import JobOutput

_search_run = run_worker.search_run
_write_progress, _clear_files = JobOutput.write_progress, JobOutput.clear_files


def search_run_with_faults(path, create_runtime, on_progress, **options):
    pause_file, crash_file = path.with_name(".pause"), path.with_name(".crash")
    if crash_file.exists():
        with crash_file.open("a") as file:
            file.write("crashed\n")
        os.kill(os.getpid(), signal.SIGKILL)

    def is_paused(progress):
        try:
            return progress.stage == "searching" and progress.done >= int(pause_file.read_text())
        except FileNotFoundError:
            return False

    def pause_or_continue(progress):
        on_progress(progress)
        while is_paused(progress):
            time.sleep(0.05)
            on_progress(progress)

    _search_run(path, create_runtime, pause_or_continue, **options)


def write_progress_and_pause(output, done, total):
    _write_progress(output, done, total)
    while (output.directory.parents[1] / ".pause").exists():
        time.sleep(0.05)


def clear_files_or_fail(output):
    if (output.directory.parents[1] / ".reject").exists():
        raise RunError("The job was not executed.")
    _clear_files(output)


JobOutput.clear_files = clear_files_or_fail
run_worker.search_run = search_run_with_faults
JobOutput.write_progress = write_progress_and_pause
if os.environ.get("GOANT_TEST_HANG_DASHBOARD"):
    ray_supervisor.EmbeddedRay = lambda *args, **kwargs: threading.Event().wait()

if __name__ == "__main__":
    from goant.cli.main import main

    main()
