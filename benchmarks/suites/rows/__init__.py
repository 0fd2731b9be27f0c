"""Rows that are ordered, censored or located in space."""
