"""The record of one game, its file formats and its analysis."""
