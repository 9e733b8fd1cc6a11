# Not the paper's setting: a reduced CIFAR-10 pair that shows ResNet18 learning on a CPU. No table or figure uses it.
# 2 runs: about eight minutes of one core.
rounds: 6
data:
  name: cifar10
local:
  epochs: 1
  batch_size: 50
grid:
  aggregator: [FedAvg, FedQV]
