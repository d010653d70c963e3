"""The parts of `flux-compare`."""
