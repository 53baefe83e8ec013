"""Finds out whether a window can be opened, since the libraries that open one fail in silence or crash."""

import os
import sys

_VARIABLES = {"x11": "DISPLAY", "wayland": "WAYLAND_DISPLAY"}


def require_display() -> list[str]:
    """Return the names of the display servers that a window can use on Linux, or an empty list on other systems.

    Raises:
        OSError: If this is Linux, and there is none.
    """
    if sys.platform != "linux":
        return []
    servers = [name for name, variable in _VARIABLES.items() if os.environ.get(variable)]
    if not servers:
        raise OSError("cannot open a window: neither DISPLAY nor WAYLAND_DISPLAY is set")
    return servers
