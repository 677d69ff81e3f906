"""The CPUs that this process may use. Ray itself keeps to `CUDA_VISIBLE_DEVICES`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cpus(root: Path = Path("/")) -> int:
    """Return the least of what the affinity mask, SLURM and the cgroups allow."""
    mask = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    limits = [mask or 1, *([int(slurm)] if slurm.isdecimal() else []), *_cgroup_quotas(root)]
    return max(1, int(min(limits)))


def _cgroup_quotas(root: Path) -> Iterator[float]:
    """A quota on any ancestor of this process's cgroup binds it too."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in files).split()
                if quota.isdecimal():
                    yield int(quota) / int(period)
