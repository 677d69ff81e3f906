"""Tables and text as Markdown."""

import re

from fairsweep.display.table import Table

MARKUP = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])")


def escape(text: str) -> str:
    """Return text as one line in which Markdown finds no markup."""
    return MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(text.split()))


def pipe_table(table: Table) -> str:
    columns = ([f"{c.group} {c.label}{c.sign}", "---", *texts] for c, texts in table.texts())
    return "\n".join(f"| {' | '.join(map(escape, line))} |" for line in zip(*columns, strict=True))
