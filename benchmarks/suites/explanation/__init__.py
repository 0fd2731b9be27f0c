"""Explanations of a selection, on simulations whose answers are known."""
