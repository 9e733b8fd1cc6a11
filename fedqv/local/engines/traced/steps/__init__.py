"""The steps of a program. Each knows its forward and its backward pass."""
