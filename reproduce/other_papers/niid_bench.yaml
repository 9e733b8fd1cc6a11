# NIID-Bench (Li, Diao, Chen and He, ICDE 2022), as Flower reran it: FedAvg without attack, on IID data and two labels a party.
# 4 runs, which take up to an hour of one core in all.
published: niid_bench.csv
rounds: 50
model: lenet
data: {parties: 10, normalise: false}
per_round: 10
aggregator: FedAvg
local: {epochs: 10, batch_size: 64, lr: 0.01, momentum: 0.9, weight_decay: 1.0e-5}
grid:
  data.name: [mnist, fashion-mnist]
  partition:
    IID: {data.partition: iid}
    2 labels: {data.partition: labels, data.labels_per_party: 2}
  seed: [0]
