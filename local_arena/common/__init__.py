"""Errors, output files, console messages, hashing and processes."""
