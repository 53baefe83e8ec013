"""The stub of kernels_<backend>."""

TABLE_ADDRESS: int
