"""Run time on one core, beside peers, on synthetic tables."""
