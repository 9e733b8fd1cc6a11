# AuditedFedQV under attacks chosen to beat it, and with more attackers than it is meant for.
# 57 runs: about 40 minutes of one core.
aggregator: AuditedFedQV
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist, femnist]
  case:
    Oracle: {attack: Absent, aggregator: FedAvg}
    Backdoor, 50% poisoned: {attack: Backdoor, attack.share: 0.5}
    Backdoor from round 31: {attack: Backdoor, attack_rounds: [31, 100]}
    Backdoor, 50% poisoned, from round 31: {attack: Backdoor, attack.share: 0.5, attack_rounds: [31, 100]}
    MinMax, jitter 0.1: {attack: Jitter}
    MinMax, jitter 1: {attack: Jitter, attack.noise: 1}
    Camouflaged backdoor: {attack: Camouflage}
    Camouflaged LabelFlip: {attack: Camouflage, attack.attack: LabelFlip}
    SignFlip: {attack: SignFlip}
    Oracle, 40% attackers: {attack: Absent, aggregator: FedAvg, malicious: 0.4}
    LabelFlip, 40% attackers: {attack: LabelFlip, malicious: 0.4}
    Backdoor, 40% attackers: {attack: Backdoor, malicious: 0.4}
    TrimAttack, 40% attackers: {attack: TrimAttack, malicious: 0.4}
    MinMax, 40% attackers: {attack: MinMax, malicious: 0.4}
    Oracle, 50% attackers: {attack: Absent, aggregator: FedAvg, malicious: 0.5}
    LabelFlip, 50% attackers: {attack: LabelFlip, malicious: 0.5}
    Backdoor, 50% attackers: {attack: Backdoor, malicious: 0.5}
    TrimAttack, 50% attackers: {attack: TrimAttack, malicious: 0.5}
    MinMax, 50% attackers: {attack: MinMax, malicious: 0.5}
