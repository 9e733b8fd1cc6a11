"""One process at a time writes a run's folder."""

from pathlib import Path

from filelock import FileLock


def claim(folder: Path) -> FileLock:
    """The lock on a run's folder. The system lifts it when its holder dies, so it is never stale."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock", timeout=0)
