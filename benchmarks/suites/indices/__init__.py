"""Errors of sensitivity indices, and the coverage of their intervals."""
