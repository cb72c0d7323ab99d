"""The job pool's timeout, capacity limit and crash isolation."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from goant.server.errors import RequestError
from goant.server.processes import JobError, JobProcessPool
from tests.server.server import wait_until


def create_pool(process_count=1, max_pending=2, timeout_seconds=120):
    return closing(JobProcessPool(process_count, max_pending, timeout_seconds, threading.Event()))


def start_blocking_job(executor, pool, tmp_path):
    """Start a job that blocks until `tmp_path / "started"` is deleted, and return its future."""
    path = tmp_path / "started"
    source = "path.touch()\nwhile path.exists(): __import__('time').sleep(0.05)"
    future = executor.submit(pool.call, exec, source, {"path": path})
    wait_until(path.exists)
    return future


def get_status_code(function, *args):
    with pytest.raises(RequestError) as error:
        function(*args)
    return error.value.status_code


def test_timeout_kills_job_process():
    initial_children = set(psutil.Process().children())
    with create_pool(timeout_seconds=1) as pool:
        with pytest.raises(RequestError, match=r"422.*timeout of 1 s"):
            pool.call(time.sleep, 600)
        new_children = set(psutil.Process().children()) - initial_children
        assert not [child for child in new_children if "--multiprocessing-fork" in child.cmdline()]


def test_full_pool_returns_429_until_job_ends(tmp_path):
    with ThreadPoolExecutor() as executor, create_pool(max_pending=1) as pool:
        future = start_blocking_job(executor, pool, tmp_path)
        with pytest.raises(RequestError) as error:
            pool.call(abs, -1)
        assert (error.value.status_code, error.value.headers) == (429, {"Retry-After": "10"})
        (tmp_path / "started").unlink()
        future.result()
        assert pool.call(abs, -1) == 1


@pytest.mark.parametrize("exit_function", [os._exit, sys.exit])
def test_crash_fails_only_its_own_job(exit_function, tmp_path):
    with ThreadPoolExecutor() as executor, create_pool(process_count=2) as pool:
        future = start_blocking_job(executor, pool, tmp_path)
        assert get_status_code(pool.call, exit_function, 1) == 503
        assert pool.call(abs, -1) == 1
        (tmp_path / "started").unlink()
        future.result()


def test_process_is_reused_after_exception_and_replaced_after_kill():
    with create_pool() as pool:
        process = psutil.Process(pool.call(os.getpid))
        with pytest.raises(JobError, match="ValueError"):
            pool.call(int, "text")
        assert pool.call(os.getpid) == process.pid
        process.kill()
        wait_until(lambda: not process.is_running())
        assert pool.call(os.getpid) != process.pid


def test_close_aborts_running_job(tmp_path):
    with ThreadPoolExecutor() as executor:
        with create_pool() as pool:
            future = start_blocking_job(executor, pool, tmp_path)
        assert get_status_code(future.result) == 503
