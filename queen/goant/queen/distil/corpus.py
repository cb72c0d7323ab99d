"""The corpus: an append-only JSON Lines file of search states and their teachers' votes.

The first line is written atomically. A crash can truncate only a later, final line, which readers
ignore and the next writer removes.
"""

import hashlib
import json
import os
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from goant.errors import DataError
from goant.queen.distil.outputs import check_creatable_path, lock_output
from goant.queen.model.plans import PLANS
from goant.queen.summary import SearchSummary
from goant.search.records import Record
from goant.storage.atomic import write_text_atomically

_VALIDATION_SHARE = 0.15
_LINE_PREFIX = b'{"run":"'


def _validate_plan(plan: str) -> str:
    if plan not in PLANS:
        raise ValueError(f"'{plan}' is not a plan")
    return plan


def _validate_summary(summary: SearchSummary) -> SearchSummary:
    if not summary.islands or summary.budget < 1:
        raise ValueError("a summary requires an island and a positive budget")
    if summary.families and not summary.families.weights:
        raise ValueError("families.weights must name a family")
    return summary


Plan = Annotated[str, AfterValidator(_validate_plan)]


class Example(Record):
    """A labelled state. It stores no prompt text, so it remains valid if the prompt changes.

    run: a hash of the search's data, settings and seed.
    round: the first round of the period to allocate.
    votes: each teacher's plan; None if it abstained.
    gains: the run's final objective under each plan, if the hindsight teacher labelled the state.
        Version 0.1 stored the yield that the plan added in one period.
    objective: the run's objective. Version 0.1 did not store it.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    run: str
    data: str
    method: str
    round: int
    summary: Annotated[SearchSummary, AfterValidator(_validate_summary)]
    votes: dict[str, Plan | None]
    gains: Annotated[dict[Plan, float], Field(min_length=len(PLANS))] | None = None
    objective: str | None = Field(None, exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class CorpusStatistics:
    """Counts over a whole corpus. `votes` and `abstentions` are per teacher."""

    runs: int
    examples: int
    votes: dict[str, int]
    abstentions: dict[str, int]
    warnings: tuple[str, ...] = ()


def read_corpus(path: Path) -> list[Example]:
    """Read the examples. Of two lines for one state, the later has all the votes and is used.

    Raises:
        DataError: If `path` is unreadable, or a line is not an example.
    """
    try:
        lines = path.read_bytes().removeprefix(BOM_UTF8).splitlines(keepends=True)
    except OSError as error:
        raise DataError(
            f"Cannot read the corpus {path}: {error.strerror}. `goant queen collect` creates one."
        ) from None
    examples: dict[tuple[str, int], Example] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or (examples and number == len(lines) and _is_truncated(line)):
            continue
        try:
            example = Example.model_validate_json(line)
        except ValidationError as error:
            raise DataError(
                f"Line {number} of {path} is not an example from `goant queen collect`: "
                f"{error.errors()[0]['msg']}."
            ) from None
        examples[example.run, example.round] = example
    return list(examples.values())


def _is_truncated(line: bytes) -> bool:
    if line.endswith(b"\n") or not _LINE_PREFIX.startswith(line[: len(_LINE_PREFIX)]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


class Corpus:
    """A corpus that is open for appending. `runs` holds its examples by run and round."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.runs: defaultdict[str, dict[int, Example]] = defaultdict(dict)
        for example in read_corpus(path) if path.exists() else ():
            self.runs[example.run][example.round] = example
        if self.runs and (last_line := path.read_bytes().rpartition(b"\n")[2]):
            if _is_truncated(last_line):
                os.truncate(path, path.stat().st_size - len(last_line))
            else:
                self._append_text("\n")

    def add_example(self, example: Example) -> None:
        line = example.model_dump_json() + "\n"
        if any(self.runs.values()):
            self._append_text(line)
        else:
            write_text_atomically(self._path, line)
        self.runs[example.run][example.round] = example

    def compute_statistics(self) -> CorpusStatistics:
        examples = [example for run in self.runs.values() for example in run.values()]
        votes = [vote for example in examples for vote in example.votes.items()]
        return CorpusStatistics(
            runs=len({example.run for example in examples}),
            examples=len(examples),
            votes=dict(Counter(teacher for teacher, plan in votes if plan)),
            abstentions=dict(Counter(teacher for teacher, plan in votes if not plan)),
        )

    def _append_text(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text)


def check_corpus_path(path: Path, inputs: Iterable[object]) -> None:
    """Raise a `GoAntError` unless `path` is a corpus, or can safely be created as one."""
    # An existing corpus is not an input, even if it is in an input directory.
    is_corpus = path.is_file() and bool(read_corpus(path))
    check_creatable_path(path, () if is_corpus else inputs)


@contextmanager
def open_corpus(path: Path) -> Iterator[Corpus]:
    """Open `path` for appending, with an exclusive lock. The first example creates the file."""
    target = path.resolve()
    with lock_output(path, target.with_name(f".{target.name}.lock")):
        yield Corpus(path)


def split_by_run(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Return training and validation examples, split by run because a run's states correlate.

    Runs without rollouts are held out first, because rollouts are the scarce part of a corpus.
    """
    rolled_out = {example.run for example in examples if example.gains}
    runs = sorted(
        {example.run for example in examples},
        key=lambda run: (run in rolled_out, hashlib.sha256(run.encode()).digest()),
    )
    if len(runs) < 2:
        raise DataError(
            f"Training requires labelled examples from at least two runs, one for validation, and "
            f"the corpus has {len(runs)}. Collect more with --runs."
        )
    validation_runs = set(runs[: max(1, round(_VALIDATION_SHARE * len(runs)))])
    training = [example for example in examples if example.run not in validation_runs]
    return training, [example for example in examples if example.run in validation_runs]
