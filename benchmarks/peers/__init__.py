"""Other implementations and methods. Packages of the `bench` extra are imported lazily."""
