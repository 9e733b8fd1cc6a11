"""The settings of a run: how they are read, checked and written back."""
