"""The stub of kernels_<backend>."""

TABLE_ADDRESS: int
HAS_ASSERTIONS: bool
DRAWS_IN_A_RUN: int
USER_FUNCTIONS: dict[str, int]
