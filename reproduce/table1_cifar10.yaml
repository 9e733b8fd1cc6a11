# Table 1, CIFAR-10 with ResNet18: FedAvg and FedQV under the ten attacks, by two protocols.
# 117 runs: about an hour of one core each.
published: published/table1.csv
data:
  name: cifar10
local:
  drop_last: true  # BatchNorm can diverge on a last batch of two, and the authors' code drops it too.
malicious: 0.3
grid:
  attack: [LabelFlip, Gaussian, Backdoor, Scaling, Neurotoxin, KrumAttack, TrimAttack, MinMax, MinSum, QVAdaptive]
  aggregator: [FedAvg, FedQV]
  protocol: [protocols/first_vote.yaml, protocols/paper_description.yaml]
  seed: [0, 1, 2]
