# Table 1, MNIST: FedAvg and FedQV under the ten attacks.
# 60 runs: about 50 minutes of one core.
data:
  name: mnist
malicious: 0.3
grid:
  attack: [LabelFlip, Gaussian, Backdoor, Scaling, Neurotoxin, KrumAttack, TrimAttack, MinMax, MinSum, QVAdaptive]
  aggregator: [FedAvg, FedQV]
  seed: [0, 1, 2]
