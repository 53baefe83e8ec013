"""The stub of kernels_<backend>."""

TABLE_ADDRESS: int
DRAW_ROWS_ADDRESS: int
DRAW_ONE_ADDRESS: int
