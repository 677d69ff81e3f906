"""All use of Ray's private names. Only a caller who has imported Ray before a launch needs it.

Ray reads two variables as it is imported, and no argument of `ray.init` replaces them. Without
the network switch, it looks up the route to 8.8.8.8, and its raylet listens on every interface.
Without `RAY_AUTH_MODE`, Ray 2.53 is refused by its own daemons for 20 seconds, and gives up.
"""

import os
import sys
from contextlib import ExitStack, suppress

from fairsweep.errors import InputError

# Despite its name, 0 keeps Ray on any system from trading 127.0.0.1 for its address on the network.
NETWORK_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


def keep_on_loopback(stack: ExitStack) -> None:
    """Turn the switch off in a Ray that has read it already, or refuse if that cannot be done."""
    constants = getattr(sys.modules.get("ray._private.ray_constants"), "__dict__", {})
    if "ENABLE_RAY_CLUSTER" in constants:
        stack.callback(constants.update, ENABLE_RAY_CLUSTER=constants["ENABLE_RAY_CLUSTER"])
        constants["ENABLE_RAY_CLUSTER"] = False
    elif "ray" in sys.modules and os.environ.get(NETWORK_SWITCH) != "0":
        cause = "this version of Ray, once imported, cannot be kept off the network."
        raise InputError(cause, f"Set {NETWORK_SWITCH}=0 before importing it.")


def reread_auth_mode() -> None:
    with suppress(KeyError, AttributeError):  # then Ray's refusal names the variable
        if not sys.modules["ray"].is_initialized():
            sys.modules["ray._raylet"].Config.initialize("")
