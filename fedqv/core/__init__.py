"""What every layer speaks: reports, samples, errors, randomness, screening, geometry and metrics."""
