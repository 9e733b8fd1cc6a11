"""What follows a round: its rows, its checkpoint and W&B."""
