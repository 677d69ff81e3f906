"""Claims: each sweep lists in the store what it needs, so that no other workspace frees it."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fairsweep.store.entries import MissingEntry, Store
from fairsweep.store.keys import Key, digest_of
from fairsweep.store.workspace import Workspace

CLAIM = "claim"


def owner_of(workspace: Workspace, store: Store) -> str:
    """Name a workspace to a store. Its own store moves with it, and so needs no name."""
    folder = workspace.folder.resolve()
    is_own = not store.is_remote and Path(store.location).resolve() == folder / "store"
    return "" if is_own else f"{socket.gethostname()}:{folder}"


def claim(
    workspace: Workspace, store: Store, sweep: str, keys: Iterable[Key], *, only: bool
) -> None:
    """Claim keys for a sweep. With `only`, give up whatever else it had claimed."""
    before = claimed_by(workspace, store, sweep)
    after = set(keys) if only else {*keys, *before}
    if after != before:
        key, about = _claim_of(workspace, store, sweep)
        store.write_bytes(key, "\n".join(sorted(after)).encode(), info=about)


def claimed_by(workspace: Workspace, store: Store, sweep: str) -> set[Key]:
    with suppress(MissingEntry):
        return claimed(store, _claim_of(workspace, store, sweep)[0])
    return set()


def _claim_of(workspace: Workspace, store: Store, sweep: str) -> tuple[Key, dict[str, str]]:
    about = {"owner": owner_of(workspace, store), "sweep": sweep}
    return f"{CLAIM}/{digest_of(about)}", about


def claimed(store: Store, key: Key) -> set[Key]:
    return set(store.read_bytes(key).decode().split())
