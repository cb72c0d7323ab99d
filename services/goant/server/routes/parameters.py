"""Parameters and dependencies that several routes share."""

import pathlib
from typing import Annotated

from fastapi import Depends, Header, Path, Query, Request

from goant.api.serving import RunDirectory
from goant.server.control import ControlPlane
from goant.server.requests import InputsRequest


async def _get_control_plane(request: Request) -> ControlPlane:
    return request.app.state.control


Control = Annotated[ControlPlane, Depends(_get_control_plane)]


def _get_run_directory(
    control: Control, run_id: Annotated[str, Path(alias="id", description="The run's id.")]
) -> RunDirectory:
    return control.runs.get_directory(run_id)


AnyRun = Annotated[RunDirectory, Depends(_get_run_directory)]


def _get_finished_run(control: Control, directory: AnyRun) -> RunDirectory:
    control.require_finished_run(directory)
    return directory


async def _parse_input_query(
    data: Annotated[list[str] | None, Query(description="The run's data, if it was moved.")] = None,
    joins: Annotated[list[str] | None, Query(description="Replacement side tables.")] = None,
    intraday: Annotated[list[str] | None, Query(description="Replacement intraday data.")] = None,
    encoding: Annotated[str | None, Query(description="Their text encoding.")] = None,
) -> InputsRequest:
    return InputsRequest.model_construct(
        data=data, joins=joins, intraday=intraday, encoding=encoding
    )


def _get_library_path(
    control: Control, name: Annotated[str, Path(description="The library's name.")]
) -> pathlib.Path:
    return control.runs.get_library_path(name)


AnyLibrary = Annotated[pathlib.Path, Depends(_get_library_path)]
ExpectedOpenings = Annotated[
    int | None,
    Query(ge=0, description="Open the holdout only if `holdout_openings` still has this value."),
]
CheckData = Annotated[
    bool, Query(description="Validate the settings against the data before creating the run.")
]
FinishedRun = Annotated[RunDirectory, Depends(_get_finished_run)]
InputsQuery = Annotated[InputsRequest, Depends(_parse_input_query)]
Offset = Annotated[int, Query(ge=0, le=10**9, description="The number of items to skip.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The maximum number of items.")]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="A retry with the same key returns the same run or job."),
]
