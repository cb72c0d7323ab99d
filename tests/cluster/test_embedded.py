import time
from pathlib import Path

import httpx
import psutil
import pytest

import goant.cluster
from goant.cluster import embedded
from goant.cluster.embedded import EmbeddedRay
from goant.errors import RunError

pytestmark = pytest.mark.xdist_group("ray")


def wait_for_log_listing(cluster):
    headers = {"Authorization": f"Bearer {cluster.token}"}
    deadline = time.monotonic() + 90
    with httpx.Client(
        base_url=cluster.dashboard_url, headers=headers, timeout=60, trust_env=False
    ) as client:
        while True:
            response = client.get("/api/v0/logs", params={"node_ip": "127.0.0.1"})
            if response.is_success or time.monotonic() > deadline:
                return response.text
            time.sleep(0.5)


def test_concurrent_clusters_both_serve_logs():
    with EmbeddedRay(1, dashboard_port=0) as first, EmbeddedRay(1, dashboard_port=0) as second:
        assert "raylet.out" in wait_for_log_listing(first)
        assert "raylet.out" in wait_for_log_listing(second)


def test_startup_timeout_raises_and_stops_head(monkeypatch):
    monkeypatch.setattr(embedded, "_STARTUP_TIMEOUT_SECONDS", 0)
    initial_children = set(psutil.Process().children(recursive=True))
    with pytest.raises(RunError, match="within 0 seconds"):
        EmbeddedRay(1)
    assert set(psutil.Process().children(recursive=True)) <= initial_children


def test_only_one_module_uses_private_ray_api():
    paths = Path(goant.cluster.__file__).parent.glob("*.py")
    assert [path.name for path in paths if "ray._" in path.read_text()] == ["ray_internals.py"]
