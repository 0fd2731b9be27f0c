"""Selection quality, prediction and run time on real tables."""
