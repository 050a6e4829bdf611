"""What follows from the bins: the graduated rate, the review of a basis and the proposal."""
