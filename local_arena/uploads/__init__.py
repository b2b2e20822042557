"""Finding the dependencies of an agent file, packing them, and checking the result."""
