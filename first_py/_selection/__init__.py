"""Forward-backward selection with early dropping: one loop for each method."""
