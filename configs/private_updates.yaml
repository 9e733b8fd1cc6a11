# Parties clip their updates, add noise, and send only the largest coordinates.
rounds: 30
privacy:
  clip: 1.0
  noise: 0.001
  top_k: 0.2
