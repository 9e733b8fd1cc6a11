# Ten parties, all in every round, and no attacker: FedQV's budgets run out unless they are renewed.
rounds: 60
per_round: 10
data: {parties: 10}
local: {epochs: 1}
grid:
  aggregator:
    FedAvg: FedAvg
    FedQV: FedQV
    FedQV, never renewed: {class_path: FedQV, init_args: {refill: 0}}
    AuditedFedQV: AuditedFedQV
  seed: [0, 1, 2]
