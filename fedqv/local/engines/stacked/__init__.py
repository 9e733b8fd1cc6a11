"""An engine that trains all the parties of a round at once, which is what keeps a GPU busy."""
