# FedQV on encrypted updates, beside the plain run. Needs the extra: pip install ".[secure]"
rounds: 10
grid:
  privacy.encrypted: [false, true]
