"""The documented import path of `Terms`. Jobs are played by `local_arena.agent_files.jobs`."""

from local_arena.agent_files.jobs import Terms

__all__ = ["Terms"]
