# A W&B sweep, not a config for `fit`. It tunes FedQV's B and θ on the validation split:
#   wandb sweep examples/sweep.yaml && wandb agent ID
# Each trial is the mean of two seeds.
project: fedqv
program: fedqv
method: bayes
run_cap: 30
metric: {name: val_acc_last10, goal: maximize}
parameters:
  aggregator.budget: {values: [10, 20, 30, 40, 50]}
  aggregator.theta: {min: 0.0, max: 0.4}
command:
  - ${interpreter}
  - -m
  - ${program}
  - fit
  - --aggregator=FedQV
  - --attack=LabelFlip
  - --data.validation=0.1
  - --grid.seed=[0, 1]
  - --out=runs/sweep
  - ${args}
