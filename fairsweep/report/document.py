"""A study as files: the page, each figure and table, and a LaTeX appendix."""

import base64
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import pandas as pd

from fairsweep.data.tables import write_csv
from fairsweep.display import latex
from fairsweep.display.table import Table
from fairsweep.report.answers import answers_of
from fairsweep.report.figures import DPI, Plot, styled
from fairsweep.report.folder import APPENDIX, PAGE
from fairsweep.report.sections import SECTIONS
from fairsweep.report.study import Study

LONGEST_STEM = 80
PIXELS_PER_INCH = 110


@dataclass(frozen=True)
class Item:
    """A table, a figure or a remark as the page shows it. `files` are relative to the page."""

    name: str
    title: str = ""
    caption: str = ""
    files: dict[str, str] = field(default_factory=dict)
    table: Table | None = None
    picture: str = ""
    width: int = 0
    shows_faces: bool = False


@dataclass(frozen=True)
class Section:
    kind: str
    title: str
    items: list[Item]


class Document:
    """`files` maps each path in the report's folder to its content."""

    def __init__(self, study: Study, on_section: Callable[[str], None] = lambda _: None) -> None:
        self.study = study
        self.files: dict[str, bytes] = {}
        self._names: set[str] = set()
        self._warning = " ".join(study.warnings)
        self.answers = [(each, self._item(each.evidence)) for each in answers_of(study)]
        self.sections = []
        with styled():
            for kind, title, build in SECTIONS:
                on_section(title)
                if items := list(map(self._item, build(study))):
                    self.sections.append(Section(kind, title, items))
        self.files[APPENDIX] = latex.appendix(self._floats()).encode()
        self.files[PAGE] = self.page().encode()

    def page(self, *, travelling: bool = False) -> str:
        """Return the HTML. A `travelling` copy shows no faces, and links to no files."""
        loader = jinja2.PackageLoader("fairsweep.report", ".")
        environment = jinja2.Environment(
            loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        return environment.get_template("page.html.jinja").render(
            study=self.study,
            notes=list(dict.fromkeys(self.study.notes)),
            answers=self.answers,
            sections=self.sections,
            travelling=travelling,
        )

    def _item(self, made: Table | Plot | str) -> Item:
        if isinstance(made, str):
            return Item("", caption=made)
        name = self._unique(made.name)
        caption = f"{made.caption} {self._warning}".strip()
        if isinstance(made, Table):
            tabular = latex.tabular(made, f"{made.title}. {caption}").encode()
            files = self._keep(f"tables/{name}", {"tex": tabular, "csv": _csv(made.frame())})
            return Item(name, made.title, caption, files, table=made)
        rendered = made.render(self._warning)
        return Item(
            name,
            made.title,
            made.caption,
            self._keep(f"figures/{name}", {**rendered, "csv": _csv(made.data)}),
            picture=base64.b64encode(rendered["png"]).decode(),
            width=round(made.figure.bbox.width / DPI * PIXELS_PER_INCH),
            shows_faces=made.shows_faces,
        )

    def _keep(self, stem: str, contents: dict[str, bytes]) -> dict[str, str]:
        self.files |= {f"{stem}.{suffix}": content for suffix, content in contents.items()}
        return {suffix: f"{stem}.{suffix}" for suffix in contents}

    def _unique(self, text: str) -> str:
        """Return a file stem that any file system, shell and LaTeX takes as it is."""
        name = stem = re.sub(r"[^a-z0-9]+", "-", text.lower())[:LONGEST_STEM].strip("-")
        number = 1
        while name in self._names:
            number += 1
            name = f"{stem}-{number}"
        self._names.add(name)
        return name

    def _floats(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        evidence = Section("", "The points to take", [item for _, item in self.answers])
        for section in (evidence, *self.sections):
            floats = [
                (item.files.get("tex") or item.files["pdf"], f"{item.title}. {item.caption}")
                for item in section.items
                if item.files
            ]
            if floats:
                yield section.title, floats


def _csv(frame: pd.DataFrame) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_csv(frame, Path(folder, "table.csv"))
        return Path(folder, "table.csv").read_bytes()
