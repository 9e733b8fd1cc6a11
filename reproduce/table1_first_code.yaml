# Table 1's Krum and Trim rows under the authors' first vote (June 2022) and their negated models.
# Unlike protocols/first_vote.yaml it keeps short batches, and no honest party's model is negated.
# 24 runs: about 20 minutes of one core.
published: published/table1.csv
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist]
  attack:
    KrumAttack: {class_path: NegatedModel, init_args: {pick: krum}}
    TrimAttack: {class_path: NegatedModel, init_args: {pick: trimmed_mean}}
  aggregator:
    FedAvg: FedAvg
    FedQV:
      class_path: FedQV
      init_args: {score: submitted, theta: 0, credit_offset: 0, charge: credits, penalty: false, budget: 6.93}
  seed: [0, 1, 2]
