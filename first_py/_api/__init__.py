"""The public functions: each validates its options, runs a method and builds a result."""
