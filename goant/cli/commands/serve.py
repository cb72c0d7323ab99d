"""`goant serve`."""

import logging
import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from goant.api.settings import DEFAULT_ALLOCATOR, RunSettings
from goant.cli import options
from goant.cli.output import print_result
from goant.server.configuration import Configuration, Limits

if TYPE_CHECKING:
    from goant.server.control import ControlPlane

_LIMITS = Limits()
_BYTES_PER_MB = 1_000_000
_QUEEN_HELP = RunSettings.model_fields["queen"].description
_QUEEN_MODEL_HELP = RunSettings.model_fields["queen_model"].description


def serve_api(
    data: Annotated[Path, Option(metavar="DIR", help="The only directory that runs may read.")],
    runs: Annotated[Path, Option(metavar="DIR", help="The runs' directory.")] = Path("runs"),
    host: Annotated[str, Option(metavar="ADDRESS", help="The listen address.")] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="0 selects a free port.")
    ] = 8000,
    ray: options.Ray = "local",
    dashboard: Annotated[bool, Option(help="Start the private Ray's dashboard.")] = True,
    dashboard_port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="If it is in use, a free port is selected.")
    ] = 8265,
    threads: options.Threads = None,
    queen: Annotated[str, Option(metavar="NAME|URL", help=_QUEEN_HELP)] = DEFAULT_ALLOCATOR,
    queen_model: Annotated[str | None, Option(metavar="NAME", help=_QUEEN_MODEL_HELP)] = None,
    max_running: Annotated[
        int, Option(metavar="N", min=1, max=256, help="The limit on concurrent runs.")
    ] = _LIMITS.running,
    max_queued: Annotated[
        int, Option(metavar="N", min=0, help="The limit on queued runs.")
    ] = _LIMITS.queued,
    max_budget: Annotated[
        int, Option(metavar="N", min=1, help="The limit on a run's budget.")
    ] = _LIMITS.budget,
    max_upload_mb: Annotated[
        int, Option(metavar="N", min=0, help="The limit on an upload's size.")
    ] = _LIMITS.upload_bytes // _BYTES_PER_MB,
) -> None:
    from goant.server import server

    environment_token = os.environ.get("GOANT_TOKEN", "").strip()
    configuration = Configuration(
        data=data,
        runs=runs,
        token=environment_token or secrets.token_urlsafe(32),
        cpus=threads or os.process_cpu_count() or 1,
        ray=None if ray == "local" else ray,
        dashboard_port=dashboard_port if dashboard else None,
        queen=queen,
        queen_model=queen_model,
        limits=Limits(
            running=max_running,
            queued=max_queued,
            budget=max_budget,
            upload_bytes=max_upload_mb * _BYTES_PER_MB,
        ),
    )

    def print_addresses(url: str, control: ControlPlane) -> None:
        embedded, dashboard_url = control.ray.embedded, control.ray.dashboard_url
        token_text = "from GOANT_TOKEN" if environment_token else configuration.token
        print_result(f"Token:         {token_text}")
        print_result(f"Ray dashboard: {dashboard_url or 'none'}")
        if embedded and dashboard_url and not os.environ.get("RAY_AUTH_TOKEN"):
            print_result(f"  sign in with {embedded.token}")
        print_result(f"GoAnt:         {url}", "bold")

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("goant").setLevel(logging.INFO)
    server.serve(configuration, host, port, print_addresses)
