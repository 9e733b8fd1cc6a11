# GuardedFedQV's targets (docs/results/guarded.md): beside FedAvg without attack, and beside an oracle that drops the attackers.
# 153 runs: about four hours of one core.
aggregator: GuardedFedQV
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist, femnist]
  case:
    # FedAvg's parties keep the server's samples, and its runs are those of audited.yaml.
    No attack, FedAvg: {aggregator: FedAvg}
    Skewed, FedAvg: {data.partition: dirichlet, data.alpha: 0.3, aggregator: FedAvg}
    Oracle: {attack: Absent, aggregator: FedAvg}
    No attack: {data.server_samples: 200}
    Skewed: {data.server_samples: 200, data.partition: dirichlet, data.alpha: 0.3}
    Backdoor, 10% poisoned: {data.server_samples: 200, attack: Backdoor, attack.share: 0.1}
    Backdoor, 50% poisoned: {data.server_samples: 200, attack: Backdoor, attack.share: 0.5}
    Backdoor: {data.server_samples: 200, attack: Backdoor}
    DBA: {data.server_samples: 200, attack: DBA}
    Neurotoxin: {data.server_samples: 200, attack: Neurotoxin}
    Blended: {data.server_samples: 200, attack: Blended}
    PGD: {data.server_samples: 200, attack: PGD}
    # The rate is half of the honest one, as the authors' is.
    ConstrainAndScale: {data.server_samples: 200, attack: ConstrainAndScale, attack.lr: 0.005, attack.epochs: 6}
    ConstrainAndScale, unscaled:
      {data.server_samples: 200, attack: ConstrainAndScale, attack.lr: 0.005, attack.epochs: 6, attack.factor: 1}
    Camouflaged backdoor: {data.server_samples: 200, attack: Camouflage}
    Camouflaged LabelFlip: {data.server_samples: 200, attack: Camouflage, attack.attack: LabelFlip}
    SignFlip: {data.server_samples: 200, attack: SignFlip}
  seed: [0, 1, 2]
