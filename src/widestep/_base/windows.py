"""Calls the Windows APIs that Python's standard library lacks. On other systems these functions do nothing."""

import ctypes
import sys

if sys.platform == "win32":
    import msvcrt
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32")
    _THIS_PROCESS = wintypes.HANDLE(-1)
    _VIRTUAL_TERMINAL_PROCESSING = 4

    class _MemoryStatus(ctypes.Structure):
        """The MEMORYSTATUSEX structure, with only the fields that we use spelled out."""

        _fields_ = (
            ("length", wintypes.DWORD),
            ("load", wintypes.DWORD),
            ("physical", ctypes.c_uint64),
            ("others", ctypes.c_uint64 * 6),
        )

    def physical_memory() -> int | None:
        """Return the size of physical memory in bytes, or None if the call fails."""
        status = _MemoryStatus(ctypes.sizeof(_MemoryStatus))
        return status.physical if _kernel.GlobalMemoryStatusEx(ctypes.byref(status)) else None

    def allowed_cpus() -> int | None:
        """Return the number of CPUs in the process's affinity mask, or None if the mask does not restrict it.

        A mask covers only 64 CPUs, so counting an unrestricted one would undercount a larger machine.
        """
        own, system = ctypes.c_size_t(), ctypes.c_size_t()
        _kernel.GetProcessAffinityMask(_THIS_PROCESS, ctypes.byref(own), ctypes.byref(system))
        return own.value.bit_count() if own.value != system.value else None

    def allow_escape_codes(descriptor: int) -> None:
        """Make the console interpret ANSI escape codes, which the classic console otherwise prints as text."""
        console, mode = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)), wintypes.DWORD()
        if _kernel.GetConsoleMode(console, ctypes.byref(mode)):
            _kernel.SetConsoleMode(console, mode.value | _VIRTUAL_TERMINAL_PROCESSING)

else:

    def physical_memory() -> int | None:
        return None

    def allowed_cpus() -> int | None:
        return None

    def allow_escape_codes(descriptor: int) -> None:
        pass
