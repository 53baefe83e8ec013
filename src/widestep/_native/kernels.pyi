"""The stub of kernels_<backend>."""

TABLE_ADDRESS: int
SHOULD_STOP_ADDRESS: int
DRAWS_IN_A_RUN: int
USER_FUNCTIONS: dict[str, int]
