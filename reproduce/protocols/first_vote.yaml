# The authors' first vote (June 2022) under their attacks. No one commit of theirs holds both, and we chose this
# pairing after seeing the other protocols' results. Table 1's configs list this file in their `protocol` axis.
grid:
  protocol:
    authors-code-2022:
      local:
        drop_last: true
      substitute:
        attack:
          Gaussian: ReleasedGaussian
          Backdoor: ReleasedBackdoor
          Scaling: ReleasedScaling
          Neurotoxin: ReleasedNeurotoxin
          KrumAttack: ReleasedKrumAttack
          TrimAttack: {class_path: NegatedModel, init_args: {pick: trimmed_mean}}
          MinMax: ReleasedMinMax
          MinSum: ReleasedMinSum
          QVAdaptive: ReleasedQVAdaptive
        aggregator:
          FedQV:
            class_path: FedQV
            init_args: {score: submitted, theta: 0, credit_offset: 0, charge: credits, penalty: false, budget: 6.93}
