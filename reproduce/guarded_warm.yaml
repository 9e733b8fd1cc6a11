# GuardedFedQV under learnt triggers and edge cases, after a warm start. The attacks' settings are those of methods.yaml.
# 10 runs: about half an hour of one core.
data: {server_samples: 200}
pretrain_rounds: 100
rounds: 30
malicious: 0.3
grid:
  data.name: [fashion-mnist, femnist]
  case:
    A3FL: {attack: A3FL, attack.passes: 10}
    IBA: {attack: IBA, attack.epsilon: 0.85}
    Cerberus: {attack: Cerberus}
    EdgeCase: {attack: EdgeCase, attack.source: 8, attack.radius: 2}
    # EdgeCase learns no trigger, so it logs no asr_unpoisoned.
    EdgeCase, unpoisoned: {attack: EdgeCase, attack.source: 8, attack.radius: 2, malicious: 0}
  aggregator: [GuardedFedQV]
  seed: [0]
