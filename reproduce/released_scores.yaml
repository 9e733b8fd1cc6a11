# The authors' model-poisoning attacks under their vote of August 2022 (their commit a411647): the server computes the
# scores, θ is 0.2, there is no penalty, and a round without votes keeps the global model.
# 36 runs: about 20 minutes of one core.
published: published/table1.csv
malicious: 0.3
local:
  drop_last: true
aggregator: {class_path: FedQV, init_args: {score: submitted, charge: credits, penalty: false}}
grid:
  data.name: [mnist, fashion-mnist, femnist]
  attack:
    KrumAttack: ReleasedKrumAttack
    TrimAttack: {class_path: NegatedModel, init_args: {pick: trimmed_mean}}
    MinMax: ReleasedMinMax
    MinSum: ReleasedMinSum
  seed: [0, 1, 2]
