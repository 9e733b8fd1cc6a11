# Figure 2d: Multi-Krum, alone and under FedQV, against the untargeted attacks.
# 48 runs: about 40 minutes of one core.
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist]
  attack: [LabelFlip, Gaussian, KrumAttack, TrimAttack]
  aggregator:
    Multi-Krum: MultiKrum
    Multi-Krum + FedQV: {class_path: FedQV, init_args: {defence: MultiKrum}}
  seed: [0, 1, 2]
