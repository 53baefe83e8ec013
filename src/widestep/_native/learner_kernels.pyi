"""The stub of learner_kernels_<backend>."""

TABLE_ADDRESS: int
NETWORK_TABLE_ADDRESS: int
