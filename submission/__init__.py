"""The one file for Kaggle, and the bundler that generates it from `agent`."""
