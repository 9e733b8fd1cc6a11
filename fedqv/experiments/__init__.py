"""Many runs: grids, the run store and executors."""
