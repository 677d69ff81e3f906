"""The folder that exports go to, in which one model never takes the place of another."""

import filecmp
import json
from pathlib import Path

from fairsweep.errors import InputError
from fairsweep.files import Ledger, files_in

DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
ONNX = "model.onnx"
# Beyond 1.5 GB, torch puts the weights into this second file.
ONNX_WEIGHTS = f"{ONNX}.data"


class Destination(Ledger):
    FILE = ".fairsweep-export.jsonl"

    def refuse_other_model(self, name: str, threshold: float) -> None:
        """Points on other data can have the same id. Their thresholds tell them apart."""
        file = self.folder / name / DESCRIPTION
        if (
            self.is_ours(file)
            and (earlier := json.loads(file.read_bytes()))["threshold"] != threshold
        ):
            cause = f"export would overwrite another model, from the sweep {earlier['sweep']}."
            raise InputError(cause, self.FIX, file.parent)

    def _make_way(self, staged: Path) -> None:
        """Remove an earlier export's further formats, which would describe it the old way."""
        for model in (file.parent for file in staged.glob(f"*/{DESCRIPTION}")):
            threshold = json.loads((model / DESCRIPTION).read_bytes())["threshold"]
            self.refuse_other_model(model.name, threshold)
            earlier, defining = self.folder / model.name, [WEIGHTS, DESCRIPTION]
            if filecmp.cmpfiles(model, earlier, defining, shallow=False)[0] != defining:
                for file in filter(self.is_ours, files_in(earlier)):
                    file.unlink()
