# The heat map in ByzFL's documentation: clipping, NNM and the trimmed mean, under the worst of three attacks.
# ByzFL aggregates momenta of gradients. An update is one times the rate, so its radius and decay are times 0.1 here.
# 48 runs, of about two minutes each on a recent core.
published: byzfl.csv
rounds: 800
eval_every: 50
model: {class_path: lenet, init_args: {channels: [20, 50], hidden: [500]}}
# ByzFL trains on 80% of the training set. No rule here reads the server's samples.
data: {name: mnist, partition: sorted, server_samples: 12000}
attacker_data: extra
local: {steps: 1, batch_size: 25, lr: 0.1, momentum: 0}
worker_momentum: 0.9
server_weight_decay: 1.0e-5
aggregator:
  class_path: Clipping
  # Both inner rules take f from the number of attackers.
  init_args: {radius: 0.2, rule: {class_path: NNM, init_args: {rule: TrimmedMean}}}
grid:
  data.similarity: [0, 0.33, 0.66, 1]
  f:
    "1": {data.parties: 11, per_round: 11, attackers: [10]}
    "2": {data.parties: 12, per_round: 12, attackers: [10, 11]}
    "3": {data.parties: 13, per_round: 13, attackers: [10, 11, 12]}
    "4": {data.parties: 14, per_round: 14, attackers: [10, 11, 12, 13]}
  attack:
    IPM: {class_path: IPM, init_args: {epsilon: 1}}
    OptimisedIPM: OptimisedIPM
    OptimisedALIE: {class_path: OptimisedALIE, init_args: {shifts: gradients}}
  seed: [0]
