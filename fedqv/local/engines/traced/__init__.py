"""A fast CPU engine for ordinary modules: it records a forward pass once, and replays it in Numba kernels."""
