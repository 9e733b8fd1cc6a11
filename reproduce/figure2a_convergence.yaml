# Figure 2a: training loss and accuracy without attack.
# 24 runs: about 12 minutes of one core, and six CIFAR-10 runs of an hour each.
grid:
  data.name: [mnist, fashion-mnist, femnist, cifar10: {data.name: cifar10, local.drop_last: true}]
  aggregator: [FedAvg, FedQV]
  seed: [0, 1, 2]
