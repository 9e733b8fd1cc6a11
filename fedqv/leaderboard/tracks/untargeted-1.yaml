# The untargeted track, version 1. It is frozen: a change needs a new file with the next number, and new entries.
data: {name: fashion-mnist, server_samples: 200}
local: {epochs: 2}
rounds: 100
eval_every: 5
malicious: 0.3
attackers_per_round: 3
wandb: {mode: disabled}
grid:
  case:
    # The attackers behave. Unlike under NoAttack, the rule is still told their count, and the same parties are drawn.
    No attack: {attack: fedqv.attacks.Attack}
    LabelFlip: {attack: LabelFlip}
    SignFlip: {attack: SignFlip}
    ALIE: {attack: ALIE, attack.form: paper}
    MinMax: {attack: MinMax, attack.direction: std}
    Trim: {attack: TrimAttack, attack.form: paper}
    PoisonedFL: {attack: PoisonedFL}
    Camouflage: {attack: Camouflage, attack.forge_signs: true, attack.attack: SignFlip}
    Stress: {attack: PoisonedFL, attackers_per_round: null}
  seed: [0, 1, 2]
