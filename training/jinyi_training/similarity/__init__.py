"""Training on pairs of sentences."""
