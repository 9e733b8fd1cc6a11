"""Where a grid's runs go: this machine's cores and GPUs, or a Ray cluster."""
