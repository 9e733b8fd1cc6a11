# Figure 5: FedQV's budget and threshold under Backdoor. A threshold of 0.5 lets nobody vote.
# 75 runs: about an hour of one core.
data:
  name: mnist
aggregator: FedQV
attack: Backdoor
malicious: 0.3
grid:
  aggregator.budget: [10, 20, 30, 40, 50]
  aggregator.theta: [0.1, 0.2, 0.3, 0.4, 0.5]
  seed: [0, 1, 2]
