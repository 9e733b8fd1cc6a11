"""What a run is: its recipe, its name, and the checks before training."""
