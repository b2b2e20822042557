"""Tables for the terminal and offline pages."""
