# FLTrust with 100 samples on the server, stopped early by a validation split. Both are cut from the training set.
aggregator: FLTrust
attack: SignFlip
data:
  validation: 0.1
  server_samples: 100
trainer:
  callbacks:
    - {class_path: EarlyStopping, init_args: {monitor: val_acc, mode: max, patience: 10}}
