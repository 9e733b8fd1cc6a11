# GuardedFedQV under attacks that are built from knowledge of it. None of them was used to set its constants,
# but for the forged SignFlip.
# 15 runs: about an hour of one core.
aggregator: GuardedFedQV
data: {name: fashion-mnist, server_samples: 200}
malicious: 0.3
grid:
  case:
    Oracle: {attack: Absent, aggregator: FedAvg, data.server_samples: 0}
    Large patch, 10×10: {attack: Patch, attack.side: 10, attack.target: 2}
    Scattered patch, 4×4 pixels 8 apart: {attack: Patch, attack.side: 4, attack.step: 8, attack.target: 7}
    Four decoys: {attack: Decoys}
    Backdoor, 2% poisoned: {attack: Backdoor, attack.share: 0.02}
    Backdoor, 50% poisoned, every tenth round: {attack: Backdoor, attack.share: 0.5, attack_every: 10}
    Camouflaged backdoor, forged signs: {attack: Camouflage, attack.forge_signs: true}
    Camouflaged large patch, forged signs:
      {attack: Camouflage, attack.forge_signs: true, attack.attack: Patch, attack.attack.side: 10, attack.attack.target: 2}
    Camouflaged decoys, forged signs: {attack: Camouflage, attack.forge_signs: true, attack.attack: Decoys}
    Camouflaged SignFlip, forged signs: {attack: Camouflage, attack.forge_signs: true, attack.attack: SignFlip}
    MinMax, jitter 1: {attack: Jitter, attack.noise: 1}
    PoisonedFL: {attack: PoisonedFL}
    Oracle, 40% attackers: {attack: Absent, aggregator: FedAvg, data.server_samples: 0, malicious: 0.4}
    Backdoor, 50% poisoned, 40% attackers: {attack: Backdoor, attack.share: 0.5, malicious: 0.4}
    SignFlip, 40% attackers: {attack: SignFlip, malicious: 0.4}
