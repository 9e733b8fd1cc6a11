# Figure 2c: the adaptive budget (FedQV with the reputation model) when half of the parties attack.
# 72 runs: about 35 minutes of one core, and 18 CIFAR-10 runs of an hour each.
malicious: 0.5
grid:
  data.name: [mnist, fashion-mnist, femnist, cifar10: {data.name: cifar10, local.drop_last: true}]
  attack: [Gaussian, Scaling]
  aggregator:
    FedAvg: FedAvg
    FedQV: FedQV
    Reputation + FedQV: {class_path: FedQV, init_args: {defence: Reputation}}
  seed: [0, 1, 2]
