"""Makes Ctrl-C end the `widestep` command quietly while it is still importing. Other programs are not affected.

Python imports the whole package before any of the command's code runs, so the package imports this module first.
"""

import os
import signal
import sys
from os import _exit as exit_at_once


def _is_the_command() -> bool:
    """Return True if this process was started as `widestep` or as `python -m widestep`."""
    if sys.argv[0] == "-m":  # Python puts this here while it looks for the module, whose name precedes the arguments.
        return sys.orig_argv[-len(sys.argv)] in ("widestep", "-mwidestep")
    return os.path.basename(sys.argv[0]) in ("widestep", "widestep.exe")


if sys.argv and _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    # Nothing has been written yet, and a compiled module could turn a KeyboardInterrupt into an ImportError.
    signal.signal(signal.SIGINT, lambda number, _frame: exit_at_once(128 + number))
