# The authors' model-poisoning attacks when the server computes the scores, as their code did in 2022.
# 72 runs: about 40 minutes of one core.
malicious: 0.3
local:
  drop_last: true
aggregator: {class_path: FedQV, init_args: {score: submitted, charge: credits, penalty: false, on_empty: uniform}}
grid:
  data.name: [mnist, fashion-mnist, femnist]
  attack:
    KrumAttack: ReleasedKrumAttack
    TrimAttack: {class_path: NegatedModel, init_args: {pick: trimmed_mean}}
    MinMax: ReleasedMinMax
    MinSum: ReleasedMinSum
  aggregator.theta: [0, 0.2]
  seed: [0, 1, 2]
