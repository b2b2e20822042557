"""The project's directories, and the size limit of a file that it reads."""

import os
from pathlib import Path

lazy import platformdirs

MAX_UNPACKED_BYTES = 256 << 20  # of one log or agent; a real log has 4 MB
PROJECT_ROOT = Path(__file__).parents[2]


def get_cache_root() -> Path:
    """Return the cache directory: `$SANTA_CACHE`, or else the user's default."""
    return Path(os.environ.get("SANTA_CACHE") or platformdirs.user_cache_dir("santa-2020"))
