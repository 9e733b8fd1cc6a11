# Figure 1: accuracy over the simplex of fixed weights, for two honest parties and an attacker with twice their data.
# 48 runs: about 35 minutes of one core.
rounds: 10
per_round: 3
data:
  name: mnist
  parties: 3
  sizes: [1, 1, 2]
attack: Backdoor
attackers: [2]
aggregator: FixedWeights
grid:
  aggregator.weights:
    - [0, 0, 4]
    - [0, 1, 3]
    - [0, 2, 2]
    - [0, 3, 1]
    - [0, 4, 0]
    - [1, 0, 3]
    - [1, 1, 2]
    - [1, 2, 1]
    - [1, 3, 0]
    - [2, 0, 2]
    - [2, 1, 1]
    - [2, 2, 0]
    - [3, 0, 1]
    - [3, 1, 0]
    - [4, 0, 0]
    - [1, 1, 1.41421356]
  seed: [0, 1, 2]
