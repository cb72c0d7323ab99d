"""The teachers: served models, which vote, and hindsight, which rolls out every plan.

Only a served teacher's valid vote is stored, so the next `collect` requests the others again.
"""

import json
import os
from collections.abc import Callable, Sequence
from functools import partial

from goant.errors import SettingsError
from goant.queen.distil.corpus import Corpus, Example
from goant.queen.distil.settings import HINDSIGHT
from goant.queen.model.client import NoAnswerError
from goant.queen.model.endpoint import TEACHER_OPTIONS, Endpoint, run_in_background
from goant.queen.model.question import Answer
from goant.queen.model.transport import RetryPolicy, Transport
from goant.queen.summary import SearchSummary

# Twelve attempts span three minutes, which outlasts a per-minute rate limit.
_RETRY_POLICY = RetryPolicy(timeout=600, max_attempts=6, max_throttled_attempts=12)
_MAX_ANSWERS_PER_STATE = 3
_MAX_STATES_BEFORE_FIRST_VOTE = 3
_RESUME_HINT = "The labels so far are stored: run the same command to request the missing ones."


class TeacherEnsemble:
    """A specification is `hindsight`, `URL,MODEL`, or `URL,MODEL,VARIABLE` for a key's variable."""

    def __init__(self, specifications: Sequence[str]) -> None:
        endpoints = [_parse_endpoint(s) for s in specifications if s.strip().lower() != HINDSIGHT]
        self._endpoints = {f"{e.model}@{e.transport.url.netloc.decode()}": e for e in endpoints}
        if len(self._endpoints) < len(endpoints):
            raise SettingsError("A teacher is named twice. Each model on a server has one vote.")
        self.names = {*self._endpoints, *[HINDSIGHT] * (len(endpoints) < len(specifications))}
        if not self.names:
            raise SettingsError(f"teachers must name at least one teacher, such as {HINDSIGHT}.")
        # Each teacher's last text without a plan, by the state's run and round.
        self._invalid_answers: dict[str, dict[tuple[str, int], str]] = {
            name: {} for name in self._endpoints
        }

    def repair_votes(self, corpus: Corpus) -> None:
        """Request again the null votes of these served teachers, which earlier versions stored."""
        for example in [example for run in corpus.runs.values() for example in run.values()]:
            if any(example.votes.get(name, "") is None for name in self._endpoints):
                self.label_example(example, None, corpus)

    def label_example(
        self, example: Example, compute_gains: Callable[[], dict[str, float]] | None, corpus: Corpus
    ) -> None:
        """Add the missing votes to `example`, and append it to `corpus`.

        Args:
            compute_gains: Returns the hindsight gain of each plan. None skips that teacher.

        Raises:
            SettingsError: If a request fails, or a teacher's first states all get invalid answers.
                The other teachers' votes are stored first.
        """
        votes, gains, failures = dict(example.votes), example.gains, []
        state = example.run, example.round
        futures = {
            name: run_in_background(partial(_fetch_vote, endpoint, example.summary))
            for name, endpoint in self._endpoints.items()
            if not votes.get(name) and state not in self._invalid_answers[name]
        }
        if HINDSIGHT in self.names and gains is None and compute_gains:
            gains = compute_gains()
            is_tie = min(gains.values()) == max(gains.values())
            votes[HINDSIGHT] = None if is_tie else max(gains, key=gains.__getitem__)
        for name, future in futures.items():
            try:
                answer = future.result()
            except NoAnswerError as error:
                failures.append(f"The teacher {name} failed. {error}")
                continue
            if answer.plan:
                votes[name] = answer.plan
                continue
            self._invalid_answers[name][state] = answer.text
            is_at_limit = len(self._invalid_answers[name]) == _MAX_STATES_BEFORE_FIRST_VOTE
            if is_at_limit and name not in corpus.compute_statistics().votes:
                failures.append(self._describe_invalid_answers(name))
        # A state without votes is stored too, so that its run is known to be incomplete.
        is_new_state = example.round not in corpus.runs[example.run]
        if votes != example.votes or (is_new_state and not failures):
            corpus.add_example(example.model_copy(update={"votes": votes, "gains": gains}))
        if failures:
            raise SettingsError(f"{failures[0]} {_RESUME_HINT}")

    def require_all_votes(self) -> None:
        """Raise `SettingsError` if a teacher gave no valid answer for some state."""
        names = [name for name, answers in self._invalid_answers.items() if answers]
        if names:
            descriptions = map(self._describe_invalid_answers, names)
            raise SettingsError(f"{' '.join(descriptions)} {_RESUME_HINT}")

    def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.close()

    def _describe_invalid_answers(self, name: str) -> str:
        texts = list(self._invalid_answers[name].values())
        last_answer = json.dumps(texts[-1][:200]) if texts[-1].strip() else "empty"
        return (
            f"The teacher {name} named no plan for {len(texts)} of the states, in "
            f"{_MAX_ANSWERS_PER_STATE} answers each. Its last answer was {last_answer}."
        )


def _fetch_vote(endpoint: Endpoint, summary: SearchSummary) -> Answer:
    """Return the first answer that names a plan, or else the last answer."""
    for _ in range(_MAX_ANSWERS_PER_STATE):
        if (answer := endpoint.fetch_answer(summary)).plan:
            break
    return answer


def _parse_endpoint(specification: str) -> Endpoint:
    """The messages omit `specification`, which may contain a key by mistake."""
    parts = [part.strip() for part in specification.split(",")]
    if len(parts) not in (2, 3) or not all(parts):
        raise SettingsError(
            f"--teacher takes {HINDSIGHT}, URL,MODEL or URL,MODEL,VARIABLE, where VARIABLE names "
            "the environment variable that holds the key."
        )
    url, model, variable = parts[0], parts[1], parts[2] if parts[2:] else None
    if variable and not os.environ.get(variable, "").strip():
        raise SettingsError(
            f"The teacher '{model}' has no key: VARIABLE must name an environment variable that "
            "is set."
        )
    return Endpoint(Transport(url, variable, _RETRY_POLICY), model, TEACHER_OPTIONS)
