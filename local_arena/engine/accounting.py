"""The compiled version of the margin's breakdown, which a contest computes for every game."""

from local_arena.engine.jit import compile_lazily
from local_arena.episodes.pull_accounting import classify_pulls

classify_pulls_compiled = compile_lazily("the margin's breakdown")(classify_pulls)
