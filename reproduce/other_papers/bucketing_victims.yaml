# bucketing.yaml's sorted median, in which Mimic copies the parties that the authors' logs name for their three seeds.
# 3 runs.
rounds: 600
eval_every: 30
model: bucketing-cnn
data: {name: mnist, parties: 25, partition: sorted}
per_round: 25
attackers: [20, 21, 22, 23, 24]
attacker_data: extra
attack: Mimic
aggregator: Median
local: {steps: 1, batch_size: 32, lr: 0.01, momentum: 0}
grid:
  victim:
    "14": {attack.victim: 14, seed: 0}
    "17": {attack.victim: 17, seed: 1}
    "1": {attack.victim: 1, seed: 2}
