"""A plugin that lets a test watch training from outside, hold it, and make runs misbehave."""

import json
import os
import signal
import time
from pathlib import Path

from fairsweep.plugin import ALIGN_LOSSES, METHODS, AlignLoss, Method, Settings

HELD_AT_STEP = 25


@METHODS.register("witnessed")
class Witnessed(Method):
    """Plain training. With WITNESS set, it notes each step, and waits while `hold` exists."""

    def losses(self, model, output, batch):
        if folder := os.environ.get("WITNESS"):
            steps = Path(folder, "steps")
            step = {"pid": os.getpid(), "home": os.environ["HOME"], "node": os.environ.get("NODE")}
            with steps.open("a") as file:
                print(json.dumps(step), file=file)
            while Path(folder, "hold").exists() and steps.read_text().count("\n") >= HELD_AT_STEP:
                time.sleep(0.05)
        return super().losses(model, output, batch)


@ALIGN_LOSSES.register("fragile")
class Fragile(AlignLoss):
    class Config(Settings):
        fault: str = "none"

    def __call__(self, logits, features, labels, groups):
        if self.config.fault == "raises":
            raise ValueError(f"refused with {os.environ['SOME_API_TOKEN']}")
        if self.config.fault == "exhausts":
            os.kill(os.getpid(), signal.SIGKILL)  # what the kernel does when memory runs out
        if self.config.fault == "hoards":
            self.hoard = b"1" * int(os.environ["HOARD"])
            time.sleep(60)
        return logits.square().mean() * (float("nan") if self.config.fault == "diverges" else 1)
