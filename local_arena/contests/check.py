"""The documented import path of `check` and `is_fit`, which `local_arena.uploads` implements."""

from local_arena.uploads.checking import check
from local_arena.uploads.findings import Finding, Findings, is_fit

__all__ = ["Finding", "Findings", "check", "is_fit"]
