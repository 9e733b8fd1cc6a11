# Table 1, Fashion-MNIST: FedAvg and FedQV under the ten attacks, by two protocols.
# 120 runs: about an hour of one core.
published: published/table1.csv
data:
  name: fashion-mnist
malicious: 0.3
grid:
  attack: [LabelFlip, Gaussian, Backdoor, Scaling, Neurotoxin, KrumAttack, TrimAttack, MinMax, MinSum, QVAdaptive]
  aggregator: [FedAvg, FedQV]
  protocol: [protocols/first_vote.yaml, protocols/paper_description.yaml]
  seed: [0, 1, 2]
