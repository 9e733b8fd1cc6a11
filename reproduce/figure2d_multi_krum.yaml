# Figure 2d: Multi-Krum, alone and under FedQV, against the untargeted attacks.
# 48 runs: about 40 minutes of one core.
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist]
  attack: [LabelFlip, Gaussian, KrumAttack, TrimAttack]
  aggregator:
    Multi-Krum: {class_path: MultiKrum, init_args: {f: 1}}
    Multi-Krum + FedQV: {class_path: FedQV, init_args: {defence: MultiKrum, defence.f: 1}}
  seed: [0, 1, 2]
