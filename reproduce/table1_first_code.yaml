# Table 1's Krum and Trim rows as the authors' first code (June 2022) ran them: its rule and its two attacks.
# 24 runs: about 20 minutes of one core.
malicious: 0.3
grid:
  data.name: [mnist, fashion-mnist]
  attack:
    Negated Krum: {class_path: NegatedModel, init_args: {pick: krum}}
    Negated trimmed mean: {class_path: NegatedModel, init_args: {pick: trimmed_mean}}
  aggregator:
    FedAvg: FedAvg
    FedQV (first code):
      class_path: FedQV
      init_args: {score: submitted, theta: 0, credit_offset: 0, charge: credits, penalty: false, budget: 6.93}
  seed: [0, 1, 2]
