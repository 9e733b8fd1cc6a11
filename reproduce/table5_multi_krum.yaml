# Table 5: Multi-Krum, alone and under FedQV, against the targeted attacks.
# 24 runs: about 20 minutes of one core.
published: published/table5.csv
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist]
  attack: [Backdoor, Scaling]
  aggregator:
    Multi-Krum: {class_path: MultiKrum, init_args: {f: 1}}
    Multi-Krum + FedQV: {class_path: FedQV, init_args: {defence: MultiKrum, defence.f: 1}}
  seed: [0, 1, 2]
