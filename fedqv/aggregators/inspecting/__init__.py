"""Defences that run the parties' models."""
