# Robust rules, one under FedQV and one behind a mixing step, against a model-poisoning attack.
rounds: 30
attack: TrimAttack
grid:
  aggregator:
    FedAvg: FedAvg
    Median: Median
    Multi-Krum + FedQV: {class_path: FedQV, init_args: {defence: {class_path: MultiKrum, init_args: {f: 3}}}}
    NNM, then Median: {class_path: NNM, init_args: {f: 3, rule: Median}}
