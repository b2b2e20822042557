"""Statistics of game results: confidence intervals, stopping rules and ratings."""
