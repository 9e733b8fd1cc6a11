# Where does the gain of the authors' Multi-Krum + FedQV come from: the vote, or the rectification that their code adds?
# 24 runs, half of them shared with Table 5 under the code of 2024: about 20 minutes of one core.
malicious: 0.3
local:
  drop_last: true
attack: ReleasedBackdoor
grid:
  data.name: [mnist, fashion-mnist]
  aggregator:
    Multi-Krum: &krum {class_path: ReleasedMultiKrum, init_args: {f: 1}}
    With the vote alone: {class_path: ReleasedFedQV, init_args: {theta: 0.1, defence: *krum}}
    With rectification alone:
      class_path: ReleasedFedQV
      init_args:
        theta: 0.5  # Nobody votes, so the chosen parties are averaged plainly.
        defence: *krum
        reputation: &reputation {class_path: ReleasedReputation, init_args: {min_confidence: 0.5, kappa: 0.3, prior: 0.5}}
        reward: none
    With both:
      class_path: ReleasedFedQV
      init_args: {theta: 0.1, defence: *krum, reputation: *reputation, reward: low}
  seed: [0, 1, 2]
