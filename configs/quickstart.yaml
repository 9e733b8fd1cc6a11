# Three rules under two attacks, on the built-in sample. It needs no download.
# Scaling, a boosted backdoor in the last round, breaks FedAvg but not FedQV. TrimAttack breaks both rules.
# AuditedFedQV resists both attacks.
rounds: 30
attackers_per_round: 3
data:
  name: sample
  parties: 30
grid:
  seed: [0, 1, 2]
  attack: [NoAttack, Scaling, TrimAttack]
  aggregator: [FedAvg, FedQV, AuditedFedQV]
