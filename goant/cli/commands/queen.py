"""`goant queen collect`, `train`, `serve` and `audit`."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from goant import api
from goant.api.settings import (
    DEFAULT_RUN_COUNT,
    FIRST_SEED,
    HINDSIGHT,
    MAX_STATE_COUNT,
    RunSettings,
    TrainingSettings,
)
from goant.cli import options
from goant.cli.output import (
    format_command,
    get_console,
    print_json,
    print_result,
    print_status,
    print_table,
    print_warnings,
)
from goant.cli.progress import show_progress
from goant.cli.settings import SCORING_FIELDS, add_settings

app = Typer()
_LOG_LINE_COUNT = 20


@app.command("collect")
@add_settings(
    RunSettings,
    (*SCORING_FIELDS, "method", "objective", "allocate", "budget", "seed"),
    seed=FIRST_SEED,
)
def collect_corpus(
    out: Annotated[Path, Option(metavar="F.jsonl", help="The corpus to create or extend.")],
    settings: options.Settings,
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="Data files or directories. Default: simulated markets."),
    ] = None,
    teachers: Annotated[
        list[str] | None,
        Option(
            "--teacher",
            metavar=f"{HINDSIGHT}|URL,MODEL[,VARIABLE]",
            help="A labeller; repeat it for a vote. VARIABLE names the environment variable with "
            f"the API key. Default: {HINDSIGHT}.",
        ),
    ] = None,
    runs: Annotated[
        int, Option(metavar="N", help="Searches, with consecutive seeds.")
    ] = DEFAULT_RUN_COUNT,
    rollouts: Annotated[
        int, Option(metavar="N", help="The states per search that hindsight rolls out.")
    ] = MAX_STATE_COUNT,
    library: options.Library = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Label search states with teachers. Run it again to resume."""
    with _log_progress("Labelling runs") as on_progress:
        corpus = api.queen.collect(
            data or None,
            out,
            teachers=teachers or [HINDSIGHT],
            runs=runs,
            rollouts=rollouts,
            library=library,
            threads=threads,
            on_progress=on_progress,
            **settings,
        )
    print_warnings(corpus.warnings)
    if as_json:
        print_json(asdict(corpus))
        return
    print_result(f"{out}: {corpus.examples} states from {corpus.runs} runs", "bold")
    for teacher in corpus.votes | corpus.abstentions:
        votes, abstentions = corpus.votes.get(teacher, 0), corpus.abstentions.get(teacher, 0)
        print_result(f"  {teacher} labelled {votes}, and abstained on {abstentions}")
    print_result(f"Next: {format_command('queen', 'train', out, '--out', 'adapter')}", "bold")


@app.command("train")
@add_settings(TrainingSettings)
def train_adapter(
    corpus: Annotated[Path, Argument(metavar="CORPUS", help="From `goant queen collect`.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new directory for the adapter.")],
    settings: options.Settings,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Train a LoRA adapter. Run it again to resume from the last checkpoint."""
    with _log_progress("Training") as on_progress:
        card = api.queen.train(corpus, out, threads=threads, on_progress=on_progress, **settings)
    if as_json:
        print_json(card.model_dump(mode="json"))
        return
    print_result(f"{out}: an adapter for {card.base_model}, from epoch {card.kept_epoch}", "bold")
    print_table(*card.format_table())
    print_result(f"\nOn {card.corpus.validation_examples} states of held-out runs.", "dim")
    print_result(f"Mine with: --queen local --queen-model {out.resolve()}")
    print_result(f"Or serve it: {format_command('queen', 'serve', out.resolve())}")


@app.command("serve")
def serve_adapter(
    adapter: Annotated[
        Path | None, Argument(metavar="ADAPTER", help="Default: the shipped adapter.")
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The listen address.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=1, max=65535, help="The listen port.")] = 8001,
    gpus: Annotated[int, Option(metavar="N", min=1, help="GPUs, with one replica each.")] = 1,
    vllm: Annotated[str, Option(metavar="PATH", help="The vLLM executable.")] = "vllm",
    flags: Annotated[
        list[str] | None, Option("--flag", metavar="--NAME=VALUE", help="An extra vLLM flag.")
    ] = None,
    print_only: Annotated[bool, Option("--print", help="Print the command and exit.")] = False,
) -> None:
    """Serve an adapter with vLLM, as the model `queen`. GOANT_QUEEN_API_KEY sets its key."""
    command = api.queen.build_serve_command(
        adapter, program=vllm, host=host, port=port, gpus=gpus, flags=flags or ()
    )
    if print_only:
        print_result(shlex.join(command))
        return
    command[0] = api.queen.find_vllm(vllm)
    print_status(f"Starting vLLM. Then mine with: --queen http://{host}:{port}/v1", None)
    api.queen.exec_vllm(command)


@app.command("audit")
def audit_run(run: options.Run, as_json: options.Json = False) -> None:
    """Print the Queen's decisions in a run, and the audit's verdict."""
    audit, decisions = api.queen.audit_run(run)
    if as_json:
        log = [decision.model_dump(mode="json") for decision in decisions]
        print_json(audit.model_dump(mode="json") | {"log": log})
        return
    print_result(audit.verdict, "bold")
    if not decisions:
        return
    rows = (
        [
            str(decision.round),
            decision.plan or "UCB",
            "/".join(f"{100 * share:.0f}" for share in decision.shares.values()),
            "/".join(f"{100 * share:.0f}" for share in decision.ucb_shares.values()),
            f"{decision.deviation:.2f}",
            "-" if decision.confidence is None else f"{decision.confidence:.2f}",
            f"{decision.seconds_waited:.2f}",
            f"{decision.fallback} {decision.answer}" if decision.fallback else "",
        ]
        for decision in decisions
    )
    headers = ("round", "plan", "shares", "UCB's", "deviation", "confidence", "waited", "fallback")
    print_table(headers, rows, text_columns=("plan", "fallback"))
    print_result(
        f"\nShares are percentages for {'/'.join(decisions[0].shares)}; waits are in seconds. The "
        f"limits are {api.queen.MAX_UNPARSED_RATE:.0%} unparsed and "
        f"{api.queen.MAX_FALLBACK_RATE:.0%} fallbacks, and the minimum deviation is "
        f"{api.queen.MIN_DEVIATION}.",
        "dim",
    )


@contextmanager
def _log_progress(description: str) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal, and print periodic lines elsewhere."""

    def report_progress(completed: int, total: int, loss: float | None = None) -> None:
        detail = "" if loss is None else f"loss {loss:.3f}"
        update_bar(completed, total, detail=detail)
        is_terminal = get_console(stderr=True).is_terminal
        if not is_terminal and completed % max(1, total // _LOG_LINE_COUNT) == 0:
            print_status(f"{description}: {completed}/{total} {detail}".strip())

    with show_progress(description, is_resumable=True) as update_bar:
        yield report_progress
