"""The report's folder, in which only the report's own files are ever replaced or removed."""

from collections.abc import Mapping
from pathlib import Path

from fairsweep.files import Ledger

PAGE, APPENDIX = "index.html", "appendix.tex"


class Folder(Ledger):
    """Making this refuses a folder that holds another page, before any work is done."""

    FILE = ".fairsweep-report.json"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path
        self.check([path / PAGE, path / APPENDIX])

    def write(self, files: Mapping[str, bytes]) -> None:
        with self.staging() as staged:
            for name, content in files.items():
                (staged / name).parent.mkdir(exist_ok=True)
                (staged / name).write_bytes(content)

    def _make_way(self, staged: Path) -> None:
        """Remove the figures and tables that only an earlier report had."""
        for file in (*self.folder.glob("figures/*"), *self.folder.glob("tables/*")):
            if not (staged / file.relative_to(self.folder)).exists() and self.is_ours(file):
                file.unlink()
