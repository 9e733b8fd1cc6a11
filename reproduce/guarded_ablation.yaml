# GuardedFedQV with one step left out. The whole rule's runs are those of guarded.yaml and guarded_attacked.yaml.
# 35 runs: about an hour and a half of one core.
aggregator: GuardedFedQV
data: {name: fashion-mnist, server_samples: 200}
malicious: 0.3
grid:
  case:
    No attack: {}
    Backdoor, 50% poisoned: {attack: Backdoor, attack.share: 0.5}
    Camouflaged backdoor: {attack: Camouflage}
    Camouflaged, forged signs: {attack: Camouflage, attack.forge_signs: true}
    SignFlip: {attack: SignFlip}
  rule:
    Full rule: {}
    No trigger search: {aggregator.without: search}
    No unlearning: {aggregator.without: unlearning}
    No sign-agreement test: {aggregator.without: habit}
    No gradient-alignment test: {aggregator.without: slope}
    No outlier test: {aggregator.without: audit}
    No budget: {aggregator.without: budget}
