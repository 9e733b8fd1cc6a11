"""The Numba kernels. They take float32 or float64, and check no index."""
