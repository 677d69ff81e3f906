"""A running Ray cluster, as a launch knows it."""

import re
from dataclasses import dataclass

from fairsweep.errors import InputError


@dataclass(frozen=True)
class Cluster:
    """`origin` says who asked for it."""

    origin: str
    address: str
    machines: int = 1

    def refusing(self, error: Exception) -> InputError:
        first_line = str(error).strip().partition("\n")[0]
        if len(versions := re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error))) == 2:
            theirs, ours = (f"Ray {ray} on Python {python}" for ray, python in versions)
            cause = f"the cluster at {self.address} runs {theirs}, and this launch {ours}."
            return InputError(cause, "Install the same versions on every machine.", self.origin)
        fix = "Launch on one of its nodes, with its token (~/.ray/auth_token)."
        cause = f"cannot use the cluster at {self.address}: {type(error).__name__}: {first_line}"
        return InputError(cause, fix, self.origin)
