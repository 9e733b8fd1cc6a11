"""The `fused` engine: local training and evaluation of the built-in `cnn` as Numba kernels. See docs/engines.md."""
