"""Compiling players, and playing compiled games."""
