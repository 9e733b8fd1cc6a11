# In this folder: python prepare.py && fedqv-cli fit --config text.yaml
data: {name: lines.npz, parties: 20}
model: bag.BagOfWords
local: {epochs: 2, lr: 0.5}
rounds: 20
grid:
  attack: [NoAttack, LabelFlip]
  aggregator: [FedAvg, FedQV]
