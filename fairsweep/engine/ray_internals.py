"""All use of Ray's private names. Only a caller who has imported Ray before a launch needs it.

Ray reads two variables as it is imported, and no argument of `ray.init` replaces them. Without
the network switch, it looks up the route to 8.8.8.8, and its raylet listens on every interface.
Without `RAY_AUTH_MODE`, Ray 2.53 is refused by its own daemons for 20 seconds, and gives up.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fairsweep.errors import InputError

# Despite its name, 0 keeps Ray on any system from trading 127.0.0.1 for its address on the network.
NETWORK_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


@contextmanager
def imported_ray_on_loopback() -> Iterator[None]:
    """Turn the switch off in a Ray that has read it already, or refuse if that cannot be done."""
    constants = getattr(sys.modules.get("ray._private.ray_constants"), "__dict__", {})
    if "ENABLE_RAY_CLUSTER" in constants:
        before, constants["ENABLE_RAY_CLUSTER"] = constants["ENABLE_RAY_CLUSTER"], False
        try:
            yield
        finally:
            constants["ENABLE_RAY_CLUSTER"] = before
    elif "ray" in sys.modules and os.environ.get(NETWORK_SWITCH) != "0":
        cause = "this version of Ray, once imported, cannot be kept off the network."
        raise InputError(cause, f"Set {NETWORK_SWITCH}=0 before importing it.")
    else:
        yield


def reread_auth_mode() -> None:
    """Where this cannot be done, authentication stays on, and Ray's refusal names the variable."""
    with suppress(KeyError, AttributeError):
        if not sys.modules["ray"].is_initialized():
            sys.modules["ray._raylet"].Config.initialize("")
