"""What the runs of earlier releases need in order to open."""
