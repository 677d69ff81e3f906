"""The versions of the libraries that decide a result."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

LIBRARIES = ("fairsweep", "torch", "timm", "numpy", "pillow", "albumentations", "ray")


def installed(names: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of those of these distributions that are installed."""
    versions = {}
    for name in names:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@cache
def library_versions() -> dict[str, str]:
    """Return them as `version.<name>`, without importing any."""
    found = {"python": platform.python_version(), **installed(LIBRARIES)}
    return {f"version.{name}": each for name, each in found.items()}
