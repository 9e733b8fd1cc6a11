# How long does a backdoor last? The attackers stop after round 30.
rounds: 60
aggregator: FedAvg
attack_rounds: [11, 30]
grid:
  attack: [Backdoor, Neurotoxin]
  attack.share: [0.5]
