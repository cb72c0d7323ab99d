"""Checks of the private Ray switches that prevent outbound traffic, and of address validation."""

import ipaddress
import json
import re
import shutil
import socket
import subprocess

import pytest

from goant.cluster.connection import connect
from goant.errors import RunError, SettingsError
from tests.markets import GOANT_COMMAND

# A loopback-only network namespace, so that a failing test cannot reach another host.
UNSHARE_COMMAND = (
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
)
STRACE_COMMAND = (
    "strace",
    "-f",
    "-qq",
    "--seccomp-bpf",
    "-e",
    "trace=connect,bind,listen,sendto,sendmmsg",
)
ADDRESS_PATTERN = re.compile(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"')


def can_trace():
    has_tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return (
        has_tools
        and not subprocess.run([*UNSHARE_COMMAND, *STRACE_COMMAND, "true"], check=False).returncode
    )


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_embedded_ray_uses_loopback_only(market_file, finished_run, tmp_path):
    if not can_trace():
        pytest.skip("needs unshare, ip and strace, and permission to use them")
    trace_path = tmp_path / "trace"
    arguments = (
        "mine",
        market_file,
        "--out",
        tmp_path / "run",
        "--budget",
        "120",
        "--ray",
        "local",
    )
    command = [
        *UNSHARE_COMMAND,
        *STRACE_COMMAND,
        "-o",
        trace_path,
        *GOANT_COMMAND,
        *arguments,
        "--json",
    ]
    # strace returns only after every process has exited, so this also detects leaked processes.
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["digest"] == finished_run.digest
    calls = [line for line in trace_path.read_text().splitlines() if ADDRESS_PATTERN.search(line)]
    assert len(calls) > 20
    # Ray and gRPC bind port 0 of the wildcard address to find a free port.
    external_calls = [
        call
        for call in calls
        if not all(map(is_loopback, ADDRESS_PATTERN.findall(call)))
        and not ("bind(" in call and "htons(0)" in call)
    ]
    assert not external_calls


@pytest.mark.parametrize("address", ["nowhere", "ray://127.0.0.1:10001", "127.0.0.1:port", ""])
def test_connect_rejects_malformed_address(address):
    with pytest.raises(SettingsError, match="HOST:PORT"), connect(address):
        pass


def test_connect_fails_fast_on_unreachable_address():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        with pytest.raises(RunError, match="No Ray cluster is reachable"), connect(address):
            pass
