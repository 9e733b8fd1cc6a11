# Bucketing (Karimireddy, He and Jaggi, ICLR 2022): five rules under Mimic, with and without buckets of two.
# The authors aggregate gradients. An update is a gradient times the rate, so their radius and smoothing are times 0.01 here.
# 60 runs, of about three minutes each on a recent core.
published: bucketing.csv
rounds: 600
eval_every: 30
model: bucketing-cnn
data: {name: mnist, parties: 25}
per_round: 25
attackers: [20, 21, 22, 23, 24]
attacker_data: extra
attack: Mimic
local: {steps: 1, batch_size: 32, lr: 0.01, momentum: 0}
grid:
  rule:
    Mean: {aggregator: &mean {class_path: FixedWeights}}
    Mean with buckets: {aggregator: Bucketing, aggregator.size: 2, aggregator.rule: *mean}
    # The authors' code squares the squared distances, and keeps f = 5 on the 13 buckets.
    Krum: {aggregator: &krum {class_path: Krum, init_args: {f: 5, power: 4}}}
    Krum with buckets: {aggregator: Bucketing, aggregator.size: 2, aggregator.rule: *krum}
    Median: {aggregator: &median {class_path: Median}}
    Median with buckets: {aggregator: Bucketing, aggregator.size: 2, aggregator.rule: *median}
    Geometric median:
      aggregator: &geometric {class_path: GeometricMedian, init_args: {steps: 8, smoothing: 0.001, from_zero: true}}
    Geometric median with buckets: {aggregator: Bucketing, aggregator.size: 2, aggregator.rule: *geometric}
    Centred clipping: {aggregator: &centred {class_path: CenteredClipping, init_args: {radius: 0.1, steps: 3}}}
    Centred clipping with buckets: {aggregator: Bucketing, aggregator.size: 2, aggregator.rule: *centred}
  split:
    Shuffled: {data.partition: iid}
    Sorted: {data.partition: sorted}
  seed: [0, 1, 2]
