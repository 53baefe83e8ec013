"""Re-exports the types that `codegen/table.py` imports. They are defined in `emit.py`."""

from widestep._user.dialect.emit import BYTE, INT32, INT64

__all__ = ["BYTE", "INT32", "INT64"]
