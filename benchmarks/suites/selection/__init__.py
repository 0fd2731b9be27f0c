"""Recovery of the active factors of simulated problems."""
