"""The field's defences, a file for each method."""
