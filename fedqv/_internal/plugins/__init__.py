"""Importing, identifying and blaming the code that users plug in."""
