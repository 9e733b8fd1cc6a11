"""From configs to finished runs: planning them, carrying them out, and storing them."""
