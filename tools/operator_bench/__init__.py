"""The parts of `operator-bench`."""
