"""Validates a run's request, and creates and queues the run."""

import hashlib
import json
from pathlib import Path

from goant.api import serving
from goant.api.serving import Submission
from goant.api.settings import RunSettings, WalkForwardSettings
from goant.api.walking_forward import plan_walk_forward
from goant.server.control import ControlPlane
from goant.server.errors import RequestError, attribute_errors_to_field
from goant.server.requests import RunRequest


def submit_run(
    control: ControlPlane, request: RunRequest, idempotency_key: str | None, *, check: bool = False
) -> str:
    """Queue a run and return its id, or the id of the run that has `idempotency_key`.

    With `check`, the settings are always validated against the data first.
    """
    submission = Submission(
        name=request.name,
        data=(request.data,) if isinstance(request.data, str) else tuple(request.data),
        key=idempotency_key and hash_text(idempotency_key),
        request=hash_text(json.dumps(request.model_dump(mode="json"), sort_keys=True)),
    )
    if run_id := _find_submitted_run(control, submission):
        return run_id
    data = control.data.resolve_names(request.data)
    settings = _prepare_settings(control, request, data, check)
    schedule = _plan_walk_forward(control, request, data, settings)
    with control.scheduler.lock_queue():
        if run_id := _find_submitted_run(control, submission):
            return run_id
        control.scheduler.check_queue_capacity()
        request_json = request.model_dump_json(exclude_unset=True)
        directory = control.runs.create_run(data, settings, submission, schedule, request_json)
        control.record_submission(directory, submission)
        control.scheduler.enqueue_run(directory, {})
    return directory.path.name


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _find_submitted_run(control: ControlPlane, submission: Submission) -> str | None:
    run_id, request_hash = control.submissions_by_key.get(submission.key or "", (None, None))
    if run_id and request_hash != submission.request:
        message = f"The key was used for run {run_id}, with a different body."
        raise RequestError(409, message, "Idempotency-Key")
    return run_id


def _prepare_settings(
    control: ControlPlane, request: RunRequest, data: list[Path], check: bool
) -> RunSettings:
    """Return the run's final settings. The data is read for `check`, or if they depend on it."""
    settings = request.resolve_run_settings(control.configuration, control.data)
    source_run = None
    if request.from_run is not None:
        source_run = control.runs.get_directory(request.from_run, "from_run")
        with attribute_errors_to_field("from_run"):
            control.require_finished_run(source_run)
            # The source run's data is not read, so it may have been renamed.
            source_data = list(filter(Path.exists, source_run.data_paths))
            control.check_run_inputs(source_run, {"data": source_data or data})
        settings.setdefault("library_formulas", source_run.settings.library_formulas)
    sources = control.add_library_formulas(request, settings)
    if not (check or source_run or sources or request.holdout_from):
        return serving.resolve_settings(settings)
    with (
        attribute_errors_to_field("holdout_from", ["holdout_from="]),
        attribute_errors_to_field("library", sources),
        attribute_errors_to_field("from_run", [source_run.path] if source_run else []),
    ):
        return control.preparation_pool.call(
            serving.prepare_settings,
            data,
            settings,
            library=sources or None,
            dialect=request.dialect,
            from_run=source_run and source_run.path,
            runs_directory=control.runs.root,
            ray=control.configuration.ray,
        )


def _plan_walk_forward(
    control: ControlPlane, request: RunRequest, data: list[Path], settings: RunSettings
) -> WalkForwardSettings | None:
    """Return the resolved schedule, or None if `request` is for a single run."""
    if not isinstance(request, WalkForwardSettings):
        return None
    values = settings.model_dump() | request.dump_settings(WalkForwardSettings)
    with attribute_errors_to_field("test_from", ["test_from="]):
        schedule, step_count = control.preparation_pool.call(
            plan_walk_forward, data, values, control.runs.root
        )
    if step_count * settings.budget > (max_budget := control.configuration.limits.budget):
        message = f"This server's limit is {max_budget:,} for all {step_count} steps together."
        raise RequestError(422, message, "budget")
    return schedule
