"""The built-in players, and the parser of player names."""
