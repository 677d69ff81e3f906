"""The command line: parsing and printing only. Commands import what they need when they run."""

import atexit
import gc
import os
import sys

import typer

from fairsweep.cli import data, doctor, exporting, launching, reading, reporting, scoring, upkeep
from fairsweep.cli.extracting import extract
from fairsweep.cli.forwarding import forwarded
from fairsweep.cli.options import spread
from fairsweep.display.terminal import note
from fairsweep.errors import InputError

OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Sweep a deepfake detector's fairness against its AUC.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    launching.init,
    doctor.doctor,
    launching.plan,
    launching.launch,
    upkeep.status,
    upkeep.stop,
    launching.debug,
    reading.results,
    reading.front,
    exporting.export,
    exporting.predict,
    reporting.report,
    reading.ui,
    scoring.score,
    scoring.compare,
    upkeep.clean,
):
    app.command()(forwarded(spread(command)))
for verb in (extract, data.check, data.convert, data.split):
    data.app.command()(spread(verb))
app.add_typer(data.app, name="data")


def main() -> None:
    # Imports and records make many objects and no garbage; seeking it takes a quarter of the time.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        app()
    except InputError as error:
        note(str(error))
        sys.exit(2)
    except OSError as error:
        if error.errno is None:
            raise
        place = f"{error.filename}: " if error.filename else ""
        note(f"{place}{os.strerror(error.errno)}.\n  Put that right and run the command again.")
        sys.exit(1)
