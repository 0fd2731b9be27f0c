"""A surrogate on the user's own columns: its predictions, and the next runs."""
