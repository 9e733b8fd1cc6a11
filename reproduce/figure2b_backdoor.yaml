# Figure 2b: Backdoor with 10% to 50% attackers.
# 120 runs: about an hour of one core, and 30 CIFAR-10 runs of an hour each.
attack: Backdoor
grid:
  data.name: [mnist, fashion-mnist, femnist, cifar10: {data.name: cifar10, local.drop_last: true}]
  malicious: [0.1, 0.2, 0.3, 0.4, 0.5]
  aggregator: [FedAvg, FedQV]
  seed: [0, 1, 2]
