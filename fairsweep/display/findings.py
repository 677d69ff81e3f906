"""What a check of a data set found, for the terminal."""

from fairsweep.data.checks import Counts, Findings, unchecked_note
from fairsweep.display.table import Table
from fairsweep.display.terminal import MOST_LINES, console, print_table


def print_findings(name: str, findings: Findings) -> None:
    out = console()
    out.print(f"{name}: {len(findings.table):,} rows\n", style="bold")
    for title, counts in {"split": findings.splits, **findings.groups}.items():
        print_counts(title, counts)
    faults = [f"{path}: {fault}" for path, fault in (findings.image_faults or {}).items()]
    if len(faults) > MOST_LINES:
        faults[MOST_LINES:] = [f"{len(faults) - MOST_LINES:,} more; see --json"]
    leaks = [f"Leak: {leak}." for leak in findings.leaks]
    for line in [*findings.notes, *faults, *leaks, *unchecked_note(findings.unchecked)]:
        out.print(line)
    if not findings.problems:
        checked = "the table" if findings.image_faults is None else "the table or the images"
        out.print(f"Nothing in {checked} stops a launch.", style="green")


def print_counts(title: str, counts: Counts) -> None:
    lines = ((name, count["real"], count["fake"]) for name, count in counts.items())
    print_table(Table.of([title, "real", "fake"], lines))
