"""Fitting models of the machines' chances to games, as the top entries did."""
