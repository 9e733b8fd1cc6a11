# FedAvg and FedQV on the built-in sample, with and without a backdoor. It needs no download.
rounds: 40
data:
  name: sample
  parties: 30
grid:
  attack: [NoAttack, Backdoor]
  aggregator: [FedAvg, FedQV]
