"""The Kaggle agent: NumPy only, in the subset that numba compiles and Python 3.7 runs."""
