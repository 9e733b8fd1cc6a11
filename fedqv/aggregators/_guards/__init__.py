"""Checks of a rule's arguments, and of what a user's rule returns."""
