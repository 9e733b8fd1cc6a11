# Table 6: the trimmed mean, alone and under FedQV, against few attackers. Fashion-MNIST is inferred, as for Table 2.
# 36 runs, half of them shared with Table 2: about 30 minutes of one core.
published: published/table6.csv
data:
  name: fashion-mnist
grid:
  attack: [Neurotoxin, Backdoor]
  malicious: [0.01, 0.05, 0.1]
  aggregator:
    Trimmed-Mean: {class_path: TrimmedMean, init_args: {f: 1}}
    Trimmed-Mean + FedQV: {class_path: FedQV, init_args: {defence: TrimmedMean, defence.f: 1}}
  seed: [0, 1, 2]
