# Is the true score the best one to report? The same label flippers, with honest scores and with colluding ones.
# 12 runs, half of them shared with Table 1: about 10 minutes of one core.
aggregator: FedQV
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist]
  attack:
    True scores: LabelFlip
    False scores: {class_path: FalseScore, init_args: {attack: LabelFlip}}
  seed: [0, 1, 2]
