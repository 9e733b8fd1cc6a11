# Table 1, FEMNIST: FedAvg and FedQV under the ten attacks.
# 60 runs: about 20 minutes of one core.
data:
  name: femnist
malicious: 0.3
grid:
  attack: [LabelFlip, Gaussian, Backdoor, Scaling, Neurotoxin, KrumAttack, TrimAttack, MinMax, MinSum, QVAdaptive]
  aggregator: [FedAvg, FedQV]
  seed: [0, 1, 2]
