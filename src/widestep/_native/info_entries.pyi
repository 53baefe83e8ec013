from collections.abc import Container
from typing import Any

import numpy as np

class InfoEntries:
    def __init__(self, record: np.dtype, start_info: Container[str]) -> None: ...
    def add_to(
        self, info: dict[str, Any], records: np.ndarray, stepped: np.ndarray, reporting: np.ndarray | None
    ) -> None: ...
