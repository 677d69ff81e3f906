"""The versions of the libraries that decide a result."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

LIBRARIES = ("fairsweep", "torch", "timm", "numpy", "pillow", "albumentations", "ray")


@cache
def library_versions() -> dict[str, str]:
    """Return them as `version.<name>`, without importing any."""
    found = {"version.python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[f"version.{name}"] = version(name)
    return found
