# Three readings of the vote beside FedAvg, without attack: fedqv's default, the paper to the letter, the authors' code.
# 24 runs, half of them shared with Figure 2a: about 20 minutes of one core.
grid:
  data.name: [mnist, fashion-mnist]
  aggregator:
    FedAvg: FedAvg
    FedQV: FedQV
    FedQV (sizes in samples): {class_path: FedQV, init_args: {size_unit: samples}}
    FedQV (code of 2024): {class_path: FedQV, init_args: {charge: credits, penalty: false, on_empty: uniform}}
  seed: [0, 1, 2]
