"""Attacks that help another attack through: false reports and disguises."""
