"""The commands `init`, `plan`, `launch` and `debug`. `forwarding` acts on cluster options."""

import shlex
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairsweep.cli.options import JsonOption, WorkspaceOption
from fairsweep.display.terminal import console, note, print_json, print_table
from fairsweep.errors import InputError

if TYPE_CHECKING:
    from fairsweep.api.launching import Launched

MOST_FAILURES_SHOWN = 10

SweepArgument = Annotated[Path, typer.Argument(help="A sweep file, such as sweeps/lambda.yaml.")]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", "-c", help="Use this config, not the sweep's own.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a config key. Can be repeated."),
]
AddressOption = Annotated[
    str | None,
    typer.Option(
        help="The cluster: HOST:PORT, auto, a cluster's YAML file, local for a private Ray, or "
        "inline for this process. Default: RAY_ADDRESS, or ./cluster.yaml if that is up."
    ),
]
SeedsOption = Annotated[
    str | None, typer.Option(metavar="0,1,2", help="Use these seeds, not the sweep's own.")
]


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write the shipped sweeps, configs and cluster.yaml. No file is overwritten."""
    from fairsweep.api import setup

    written, kept = setup.init(folder)
    for file in kept:
        note(f"Kept your {file}.")
    sweep = shlex.quote(str(folder / "sweeps" / "lambda.yaml"))
    print(f"Wrote {len(written)} files. Next:\n  fairsweep launch {sweep}")


def plan(
    sweep: SweepArgument,
    config: ConfigOption = None,
    overrides: SetOption = None,
    seeds: SeedsOption = None,
    why: Annotated[bool, typer.Option("--why", help="Say why stages are not stored.")] = False,
    address: AddressOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Check a sweep, and show what a launch would compute."""
    from fairsweep.api import launching

    summary = launching.plan(
        sweep,
        config=config,
        overrides=overrides or (),
        seeds=_seeds(seeds),
        why=why,
        workspace=workspace,
    )
    print_json(summary) if as_json else _print_plan(summary)


def launch(
    sweep: SweepArgument,
    config: ConfigOption = None,
    overrides: SetOption = None,
    seeds: SeedsOption = None,
    name: Annotated[str | None, typer.Option(help="Default: <sweep>-<config>.")] = None,
    address: AddressOption = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Leave it running on the cluster, as a Ray job.")
    ] = False,
    as_job: Annotated[bool, typer.Option("--as-job", hidden=True)] = False,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Try it: one seed, one epoch, a small sample.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Run a sweep, or resume it. Only what the store lacks is computed."""
    from fairsweep.api import launching
    from fairsweep.cli.progress import LiveProgress

    with LiveProgress() as progress:
        launched = launching.launch(
            sweep,
            config=config,
            overrides=overrides or (),
            seeds=_seeds(seeds),
            name=name,
            address=address,
            smoke=smoke,
            workspace=workspace,
            observer=progress,
        )
    _print_launched(launched, workspace, as_json)
    raise typer.Exit(1 if launched.failed else 0)


def debug(
    name: Annotated[str, typer.Argument(help="The sweep's name.")],
    run: Annotated[str, typer.Argument(metavar="POINT[:SEED]")],
    pdb: Annotated[bool, typer.Option("--pdb", help="Open the debugger on an exception.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Compute one run's missing stages in this process, where breakpoints work."""
    from fairsweep.api import launching

    try:
        computed = launching.debug(name, run, workspace=workspace)
    except Exception:
        if not pdb:
            raise
        import traceback
        from pdb import post_mortem

        traceback.print_exc()
        post_mortem()
        raise typer.Exit(1) from None
    print(f"Computed {_counted(computed)}.")


def _seeds(text: str | None) -> list[int] | None:
    try:
        return None if text is None else list(map(int, text.strip("[]").replace(",", " ").split()))
    except ValueError:
        raise InputError(f"{text!r} is not a list of seeds.", "Write 0,1,2.", "--seeds") from None


def _counted(stages: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {stage}" for stage, count in stages.items()) or "nothing"


def _print_plan(summary: dict[str, Any]) -> None:
    from fairsweep.display.table import Table

    for text in summary["notes"]:
        note(text)
    counts = [(name, n["total"], n["cached"]) for name, n in summary["stages"].items()]
    rows = [[name, total, cached, total - cached] for name, total, cached in counts if total]
    out = console()
    out.print(f"{summary['points']:,} points, {summary['runs']:,} runs.")
    print_table(Table.of(["stage", "total", "stored", "to compute"], rows))
    if any(total > cached for _, total, cached in counts):
        out.print(_estimate(**summary["estimate"]))
    lines = (f"{reason['stage']}: {_why(reason['differs'])}" for reason in summary.get("why", ()))
    for line in dict.fromkeys(lines):
        out.print(line)


def _estimate(seconds: int, bytes: int, calibrated: bool) -> str:
    from rich.filesize import decimal

    basis = "at this workspace's last pace" if calibrated else "on one core (a first guess)"
    return f"About {timedelta(seconds=seconds)} {basis}, and {decimal(bytes)} in the store."


def _why(differs: dict[str, Any] | None) -> str:
    if differs is None:
        return "the store holds none yet."
    changes = (f"{k} is {v['wanted']!s:.40}, not {v['stored']!s:.40}" for k, v in differs.items())
    return f"{'; '.join(changes) or 'the weights that it came from have been replaced'}."


def _print_launched(launched: "Launched", workspace: Path | None, as_json: bool) -> None:
    from fairsweep.api.reading import described
    from fairsweep.display.front import FrontTable

    def command(*words: str) -> str:
        return shlex.join(
            ["fairsweep", *words, *(("--workspace", str(workspace)) if workspace else ())]
        )

    name, failed = launched.name, launched.failed
    for run in failed[:MOST_FAILURES_SHOWN]:
        note(f"Run {run.name} failed in {run.failure}\n  {command('debug', name, run.name)}")
    if failed:
        note(f"For tracebacks, prints and curves:\n  {command('status', name)}")
    if launched.mlflow_fault:
        note(f"MLflow is behind ({launched.mlflow_fault}). Launch again to bring it up to date.")
    if as_json:
        failures = [{"point": r.point, "seed": r.seed, "reason": r.failure} for r in failed]
        outcome = {"name": name, "runs": launched.runs, "computed": launched.computed}
        print_json(outcome | {"failed": failures, "front": list(map(described, launched.front))})
        return
    done = f"{launched.runs - len(failed):,} of {launched.runs:,} runs done"
    print(f"{name}: {done}. Computed {_counted(launched.computed)}.\n")
    FrontTable(launched.results).print()
    print("\nNext:")
    for words in (
        ("ui", name),
        ("results", name),
        ("report", name, "--out", "report"),
        ("export", name, "--out", "exports"),
    ):
        print(f"  {command(*words)}")
