# GuardedFedQV without each of its steps, under the attack that the step is meant for.
# 13 runs, of which guarded.yaml and guarded_attacked.yaml have the full rule's: about a quarter of an hour of one core.
aggregator: GuardedFedQV
data: {name: fashion-mnist, server_samples: 200}
malicious: 0.3
grid:
  case:
    Outlier test; MinMax, jitter 1: {aggregator.without: audit, attack: Jitter, attack.noise: 1}
    Trigger search; Backdoor, 50% poisoned: {aggregator.without: search, attack: Backdoor, attack.share: 0.5}
    Trigger search; Backdoor, 2% poisoned: {aggregator.without: search, attack: Backdoor, attack.share: 0.02}
    Spectral test; Large patch, 10×10: {aggregator.without: spike, attack: Patch, attack.side: 10, attack.target: 2}
    Sign-agreement test; Camouflaged backdoor: {aggregator.without: habit, attack: Camouflage}
    Unlearning; Camouflaged backdoor, forged signs: {aggregator.without: unlearning, attack: Camouflage, attack.forge_signs: true}
    Quadratic budget; Backdoor, 50% poisoned: {aggregator.without: budget, attack: Backdoor, attack.share: 0.5}
  rule:
    With the step: {aggregator.without: null}
    Without it: {}
