"""The verb `clean`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fairsweep.errors import InputError
from fairsweep.files import files_in
from fairsweep.stages.catalog import STAGE_NAMES
from fairsweep.store.entries import Store
from fairsweep.store.keys import stage_of
from fairsweep.store.unneeded import Leftovers, leftovers
from fairsweep.store.workspace import Workspace

# The other caches hold what a record points to, or what takes long to find out again.
SPARE_CACHES = {
    "pixels": r"[0-9a-f]{32}-[0-9]+-[a-z_]+\.(rgb|lock)",
    "store": r"[a-z]+/[0-9a-f]{32}(-[0-9a-f]+)?-[0-9a-f]{8}\.safetensors",
}
HALF_WRITTEN = r"([a-z]+/)?\.[0-9a-f]{32}\.partial"


@dataclass(frozen=True)
class Holding:
    """What one part of a store or a cache holds, and how much of that no sweep needs."""

    place: str
    part: str
    files: int
    bytes: int
    unneeded_files: int
    unneeded_bytes: int


def clean(
    *, free: bool = False, forget: Sequence[str] = (), workspace: str | Path | None = None
) -> list[Holding]:
    """List what the workspace's stores and caches hold. With `free`, delete what is unneeded.

    The sweeps named in `forget` count as needing nothing, and `free` deletes their records.
    """
    space = Workspace(workspace)
    if not space.folder.is_dir():
        raise InputError("there is no workspace here.", "Pass --workspace DIR.", space.folder)

    def refuse() -> None:
        raise InputError("a launch is using this workspace.", "Wait, or run `fairsweep stop`.")

    with space.locked(refuse):
        records = [space.record(name) for name in dict.fromkeys([*forget, *space.names()])]
        kept = [record for record in records if record.name not in forget]
        found: list[tuple[Store, Leftovers]] = []
        stores = map(space.store, (None, *(record.store for record in records)))
        for location, store in {each.location: each for each in stores}.items():
            store.check()
            own = [record for record in kept if space.store(record.store).location == location]
            found.append((store, leftovers(space, store, own, STAGE_NAMES)))
        holdings = [holding for pair in found for holding in _store_holdings(*pair)]
        cached = {part: _cached(part) for part in filter(Path.is_dir, space.cache.glob("*"))}
        holdings += [
            _holding(str(space.cache), part.name, [(f.stat().st_size, s) for f, s in files.items()])
            for part, files in cached.items()
        ]
        if free:
            for name in set(forget):
                space.forget(name)
            for store, spare in found:
                store.remove(spare.keys)
                for file in spare.partial_files:
                    file.unlink(missing_ok=True)
            for files in cached.values():
                for file in filter(files.get, files):
                    file.unlink(missing_ok=True)
                    with suppress(OSError):
                        file.parent.rmdir()
    return sorted(holdings, key=lambda holding: (holding.place, holding.part))


def _store_holdings(store: Store, spare: Leftovers) -> list[Holding]:
    parts: dict[str, list[tuple[int, bool]]] = defaultdict(list)
    for key, size in spare.sizes.items():
        parts[stage_of(key)].append((size, key in spare.keys))
    for size in spare.partial_files.values():
        parts["partial files"].append((size, True))
    return [_holding(store.location, part, files) for part, files in parts.items()]


def _cached(part: Path) -> dict[Path, bool]:
    """Say of each file whether it is spare. One that fairsweep would not name so is the user's."""
    own = f"{SPARE_CACHES[part.name]}|{HALF_WRITTEN}" if part.name in SPARE_CACHES else ""
    return {f: bool(re.fullmatch(own, f.relative_to(part).as_posix())) for f in files_in(part)}


def _holding(place: str, part: str, files: Sequence[tuple[int, bool]]) -> Holding:
    spare = [size for size, is_unneeded in files if is_unneeded]
    return Holding(place, part, len(files), sum(size for size, _ in files), len(spare), sum(spare))
