"""Letting a command that is about a sweep run where that sweep is."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import typer

READERS = ("results", "front", "export", "report", "ui", "debug", "status", "stop")
# The function of `api.routing` that decides where each runs.
ROUTES = {name: name for name in ("launch", "plan", "clean")} | dict.fromkeys(READERS, "read")


def forwarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def routed(**values: Any) -> None:
        from fairsweep.api import routing

        given = routing.Command(command.__name__, values, functools.partial(_arguments, command))
        if (status := getattr(routing, ROUTES[given.name])(given)) is None:
            return command(**values)
        raise typer.Exit(status)

    return routed if command.__name__ in ROUTES else command


def _arguments(command: Callable[..., None], values: Mapping[str, Any]) -> list[str]:
    """Return the command line that gives a command these values."""
    alone = typer.Typer(add_completion=False)
    alone.command()(command)
    options, arguments = [], []
    for parameter in typer.main.get_command(alone).params:
        value = values[str(parameter.name)]
        given = value if isinstance(value, list | tuple) else [] if value is None else [value]
        texts = list(map(str, given))
        if parameter.param_type_name == "argument":
            arguments += texts
        elif isinstance(value, bool):
            options += (parameter.opts if value else parameter.secondary_opts)[:1]
        else:
            options += [f"{max(parameter.opts, key=len)}={text}" for text in texts]
    return [command.__name__, *options, "--", *arguments]
