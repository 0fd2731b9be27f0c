"""Time and memory as the input or the number of workers grows."""
