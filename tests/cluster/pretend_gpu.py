"""A plugin for Ray's logical GPUs: it notes each worker's grant, and can fail as CUDA does."""

import json
import os
from pathlib import Path

from fairsweep.plugin import METHODS, Method, Settings

# No GPU is there, so the stages must not insist on one.
GRANT = os.environ.pop("FAIRSWEEP_GPU", None)
is_broken = False


@METHODS.register("faulting")
class Faulting(Method):
    """Fails in as many processes as `faults` says, and then at every step in those."""

    class Config(Settings):
        faults: int = 0

    def losses(self, model, output, batch):
        global is_broken
        notes = Path(os.environ["WITNESS"], f"faults-{self.config.faults}")
        notes.mkdir(exist_ok=True)
        (notes / str(os.getpid())).write_text(json.dumps(GRANT))
        is_broken |= len(list(notes.iterdir())) <= self.config.faults
        if is_broken:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return super().losses(model, output, batch)
