"""The number of parallel workers."""

lazy from loky import cpu_count

from local_arena.common.errors import require_range

MAX_JOB_COUNT = 256


def get_worker_count(jobs: int | None = None) -> int:
    """Return `jobs`, or if it is None the number of cores that this process may use.

    Raises:
        InputError: `jobs` is outside 1 to `MAX_JOB_COUNT`.
    """
    if jobs is None:
        return cpu_count()
    require_range("jobs", jobs, 1, MAX_JOB_COUNT)
    return jobs
