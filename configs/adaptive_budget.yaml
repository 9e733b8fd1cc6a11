# FedQV with and without the reputation model that adapts each party's budget.
rounds: 30
attack: Gaussian
aggregator: FedQV
grid:
  aggregator.defence: [null, Reputation]
