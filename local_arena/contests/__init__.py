"""Matches, gauntlets, tournaments and tuning, and the store that keeps their results."""
