# Table 4: Backdoor on Fashion-MNIST as the parties' data grows more alike (a larger alpha is more uniform).
# 30 runs: about 25 minutes of one core.
published: published/table4.csv
data:
  name: fashion-mnist
attack: Backdoor
malicious: 0.3
grid:
  data.alpha: [0.1, 0.3, 0.5, 0.7, 0.9]
  aggregator: [FedAvg, FedQV]
  seed: [0, 1, 2]
