"""A paper's figures: read from a CSV file, matched to a grid's cells, and kept with the runs."""
