# Table 5: Multi-Krum, alone and under FedQV, against the targeted attacks.
# 24 runs: about 20 minutes of one core.
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist]
  attack: [Backdoor, Scaling]
  aggregator:
    Multi-Krum: MultiKrum
    Multi-Krum + FedQV: {class_path: FedQV, init_args: {defence: MultiKrum}}
  seed: [0, 1, 2]
