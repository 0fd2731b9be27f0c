"""Whether a factor matters, given others: directions, their shares of alpha, and the one test."""
