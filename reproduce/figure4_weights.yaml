# Figure 4: FedQV's weights when seven of ten parties plant a backdoor.
# 3 runs: about two minutes of one core.
rounds: 10
data:
  name: mnist
  parties: 10
aggregator: FedQV
attack: Backdoor
attackers: [3, 4, 5, 6, 7, 8, 9]
grid:
  seed: [0, 1, 2]
