"""Statistics over seeds, the best of rivals, and verdicts on published figures."""
