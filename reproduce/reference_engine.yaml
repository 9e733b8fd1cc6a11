# Table 1's Backdoor row on MNIST, by the paper's description, with every party trained as a LightningModule.
# The fast engine's runs of the same cells are those of table1_mnist.yaml.
# 6 runs of 300,000 optimiser steps each.
published: published/table1.csv
engine: lightning
data:
  name: mnist
attack: Backdoor
malicious: 0.3
grid:
  aggregator: [FedAvg, FedQV]
  seed: [0, 1, 2]
