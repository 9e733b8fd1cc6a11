# AuditedFedQV's targets (docs/results/audited.md): beside FedAvg without attack, and beside an oracle under 13 attacks.
# 180 runs: about three hours of one core.
aggregator: AuditedFedQV
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist, femnist]
  case:
    No attack: {}
    No attack, FedAvg: {aggregator: FedAvg}
    Skewed: {data.partition: dirichlet, data.alpha: 0.3}
    Skewed, FedAvg: {data.partition: dirichlet, data.alpha: 0.3, aggregator: FedAvg}
    Long: {rounds: 500}
    Long, FedAvg: {rounds: 500, aggregator: FedAvg}
    Oracle: {attack: Absent, aggregator: FedAvg}
    LabelFlip: {attack: LabelFlip}
    Gaussian: {attack: Gaussian}
    Backdoor: {attack: Backdoor}
    Scaling: {attack: Scaling}
    Neurotoxin: {attack: Neurotoxin}
    KrumAttack: {attack: KrumAttack}
    TrimAttack: {attack: TrimAttack}
    MinMax: {attack: MinMax}
    MinSum: {attack: MinSum}
    QVAdaptive: {attack: QVAdaptive}
    NegatedModel: {attack: NegatedModel}
    FalseSize: {attack: FalseSize}
    FalseScore: {attack: FalseScore}
  seed: [0, 1, 2]
