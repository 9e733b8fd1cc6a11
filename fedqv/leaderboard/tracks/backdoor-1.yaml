# The backdoor track, version 1. It is frozen: a change needs a new file with the next number, and new entries.
data: {name: fashion-mnist, server_samples: 200}
local: {epochs: 2}
pretrain_rounds: 100
rounds: 50
eval_every: 2
malicious: 0.3
attackers_per_round: 3
wandb: {mode: disabled}
grid:
  case:
    # The attackers behave. Unlike under NoAttack, the rule is still told their count, and the same parties are drawn.
    No attack: {attack: fedqv.attacks.Attack}
    Pixels: {attack: Backdoor, attack.share: 0.5}
    Low rate: {attack: Patch, attack.share: 0.03}
    Large patch: {attack: Patch, attack.side: 10, attack.target: 2}
    Blended: {attack: Blended}
    DBA: {attack: DBA}
    Camouflage: {attack: Camouflage, attack.forge_signs: true}
    Hidden patch:
      {attack: Camouflage, attack.forge_signs: true, attack.attack: Patch, attack.attack.side: 10, attack.attack.target: 2}
    Stress: {attack: Backdoor, attack.share: 0.5, attackers_per_round: null}
  seed: [0, 1, 2]
