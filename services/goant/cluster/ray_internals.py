"""Every use of Ray's private API. pyproject.toml pins Ray's minor version for this module.

By default Ray probes three clouds' metadata addresses, finds its own address through a public
one, and listens on every interface. tests/cluster/test_offline.py checks that it does not here.
Ray is imported inside the functions, so the server's own process never loads it.
"""

import os
import site
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

OFFLINE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
ESSENTIAL_PROCESS_NAMES = ("gcs_server", "raylet")
# This file's presence in HOME is the only switch for the metadata probes.
_BOOTSTRAP_NAME, _BOOTSTRAP_TEXT = "ray_bootstrap_config.yaml", "{}\n"
_SYSTEM_CONFIG = {
    "worker_niceness": 0,  # Ray's default gives workers a lower priority than other programs.
    "max_direct_call_object_size": 2_000_000,  # Inline sketches are faster than the object store.
}


def prepare_offline_home(home: Path) -> dict[str, str]:
    """Make the empty directory `home` an offline node's HOME, and return the node's environment."""
    (home / _BOOTSTRAP_NAME).write_text(_BOOTSTRAP_TEXT)
    return {
        **OFFLINE_ENVIRONMENT,
        "HOME": str(home),
        # Workers would otherwise derive these from the private HOME.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(user_cache_path()),
    }


def is_offline_home(home: Path) -> bool:
    return (home / _BOOTSTRAP_NAME).read_text() == _BOOTSTRAP_TEXT


def start_head_node(home: Path, **init_options: Any) -> tuple[str, str | None]:
    """Start a cluster with its files in `home`, and return its address and dashboard URL."""
    import ray
    from ray._private import parameter

    # `ray.init` gives the dashboard agent a fixed port. If another Ray holds it, this one's
    # dashboard serves no logs. Port 0 selects a free one.
    create_parameters = partial(
        parameter.RayParams,
        dashboard_agent_listen_port=0,
        # No driver receives the workers' logs, and only the dashboard shows the autoscaler.
        include_log_monitor=False,
        no_monitor=not init_options["include_dashboard"],
    )
    with _override_items(vars(parameter), {"RayParams": create_parameters}):
        context = ray.init(
            address="local", _temp_dir=str(home), _system_config=_SYSTEM_CONFIG, **init_options
        )
    return context.address_info["gcs_address"], get_dashboard_url()


def get_dashboard_url() -> str | None:
    from ray._private import worker

    address = worker.get_dashboard_url()
    return f"http://{address}" if address else None


@contextmanager
def configure_driver() -> Iterator[None]:
    """Drop an earlier cluster's cached token, and keep Ray's notices off standard output."""
    from ray._private import worker
    from ray._private.authentication_test_utils import reset_auth_token_state

    reset_auth_token_state()
    # A dead worker's notice would otherwise corrupt a command's JSON output.
    with _override_items(vars(worker), {"_worker_logs_enabled": False}):
        yield


@contextmanager
def apply_offline_environment(environment: Mapping[str, str]) -> Iterator[None]:
    """Set `environment`, and override the two constants that Ray derived from it at import."""
    from ray._private import ray_constants

    constants = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
    if missing_names := constants.keys() - vars(ray_constants).keys():
        raise RuntimeError(f"This version of Ray lacks the offline switches {missing_names}.")
    with _override_items(os.environ, environment), _override_items(vars(ray_constants), constants):
        yield


@contextmanager
def _override_items(target: MutableMapping[str, Any], items: Mapping[str, Any]) -> Iterator[None]:
    previous_items = {name: target[name] for name in items if name in target}
    target.update(items)
    try:
        yield
    finally:
        for name in items.keys() - previous_items.keys():
            del target[name]
        target.update(previous_items)
