"""Reading a user's agent, and playing it in a process and a directory for each seat."""
