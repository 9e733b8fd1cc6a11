"""A Flower app that aggregates with fedqv."""
