"""Printing. Users' text is never read as markup."""

import json
import sys
from typing import Any

from rich.console import Console

UNWRAPPED_WIDTH = 200


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else UNWRAPPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(document: Any) -> None:
    """Print strict JSON: turn undefined values into None first."""
    print(json.dumps(document, allow_nan=False))


def note(text: str) -> None:
    """Tell the user something that is not the command's result."""
    print(text, file=sys.stderr, flush=True)
