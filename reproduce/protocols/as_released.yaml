# The paper's methods as the authors' last code (April 2024) runs them. Give it after any table's config, where it
# takes the place of the `protocol` axis:
#   fedqv-cli fit --config reproduce/table1_mnist.yaml --config reproduce/protocols/as_released.yaml
grid:
  protocol:
    authors-code-2024:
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
          FedQV: {class_path: FedQV, init_args: {charge: credits, penalty: false, on_empty: uniform}}
          MultiKrum: ReleasedMultiKrum
          TrimmedMean: ReleasedTrimmedMean
          Reputation: ReleasedReputation
          FedQV + MultiKrum:
            class_path: ReleasedFedQV
            init_args:
              theta: 0.1
              defence: ReleasedMultiKrum
              # In the authors' code the flag that switches this vote on also switches reputation on.
              reputation: {class_path: ReleasedReputation, init_args: {min_confidence: 0.5, kappa: 0.3, prior: 0.5}}
              reward: low
          FedQV + TrimmedMean: {class_path: ReleasedFedQV, init_args: {theta: 0.1, defence: ReleasedTrimmedMean}}
          FedQV + Reputation:
            class_path: ReleasedFedQV
            init_args:
              reputation: {class_path: ReleasedReputation, init_args: {kappa: 0.3, prior: 0.5}}
