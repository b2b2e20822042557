"""The game as Gymnasium and PettingZoo environments. Needs the `gym` extra."""

import gymnasium

from local_arena.environment.export import write_agent, write_observers
from local_arena.environment.single import SantaEnv
from local_arena.environment.vector import SantaSelfPlayVectorEnv, SantaVectorEnv
lazy from local_arena.environment.parallel import SantaParallelEnv

__all__ = [
    "SantaEnv",
    "SantaParallelEnv",
    "SantaSelfPlayVectorEnv",
    "SantaVectorEnv",
    "write_agent",
    "write_observers",
]

gymnasium.register(
    "Santa2020-v0", f"{__name__}:SantaEnv", vector_entry_point=f"{__name__}:SantaVectorEnv"
)
gymnasium.register("Santa2020SelfPlay-v0", vector_entry_point=f"{__name__}:SantaSelfPlayVectorEnv")
