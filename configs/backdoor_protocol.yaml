# The protocol of today's backdoor papers: a trained model, a window of attack, and then honest rounds.
# `fedqv-cli report` shades the window, and adds the success rate at its end, its peak, and the backdoor's lifespan.
# 6 runs and one pretraining: a few minutes.
data: {name: fashion-mnist}
pretrain_rounds: 50
rounds: 60
attack_rounds: [1, 30]
attack_every: 2
malicious: 0.2
attackers_per_round: 2
server_lr: 0.5
# local: {weight_decay: 0.0005}  # Usual too, but the small CNN then needs a slower engine.
grid:
  attack: [Backdoor: {class_path: Backdoor, init_args: {share: 0.5}}, ConstrainAndScale, Chameleon]
  aggregator: [FedAvg, AlignIns]
