"""One run on a Ray worker, in a scratch folder whose files go back to the driver with the run's events."""

import gc
import math
import os
import pickle
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from filelock import FileLock

from fedqv import __version__
from fedqv._internal.files import replacing
from fedqv._internal.overriding import overriding
from fedqv._internal.plugins.blame import one_line
from fedqv.core.errors import require
from fedqv.data import Dataset
from fedqv.experiments.executors.ray.plugins import importing_from
from fedqv.experiments.plan.recipe import RESULTS_VERSION
from fedqv.experiments.runner import Event, carry_out
from fedqv.experiments.store.filenames import AXES, CHECKPOINT, CONFIG, LABELS, MANIFEST, METRICS, VOTES
from fedqv.experiments.store.tables import write_table

# After its first checkpoint, a run sends one to the driver at most this often.
SNAPSHOT_SECONDS = 30

Files = dict[str, bytes]


class Job(NamedTuple):
    """All that a worker needs for one run, but its data."""

    plan: bytes
    sources: Files
    files: Files
    """What earlier attempts left in the run's folder."""
    environment: dict[str, str]
    release: str


class Message(NamedTuple):
    """An event, with the files that the driver should now hold."""

    event: Event
    files: Files

    @property
    def is_last(self) -> bool:
        return self.event.kind in ("finished", "failed")


def release() -> str:
    """What driver and worker must agree on."""
    return f"{__version__} (results version {RESULTS_VERSION})"


def train(job: Job, dataset: Dataset) -> Iterator[Message]:
    """Ray streams what a task yields, and a callback cannot yield, so the training has a thread of its own."""
    gc.collect()  # Ray reuses its workers, and an earlier Trainer's cycles hold that run's data.
    messages: SimpleQueue[Message] = SimpleQueue()

    def work() -> None:
        try:
            last = _attempt(job, dataset, messages.put)
        except BaseException as error:  # Also a plug-in's sys.exit(), which would leave the driver waiting.
            last = Message(Event("failed", text=one_line(error)), {})
        messages.put(last)

    threading.Thread(target=work, daemon=True).start()
    while not (message := messages.get()).is_last:
        yield message
    yield message


def read_files(folder: Path, paths: Iterable[Path]) -> Files:
    """Without links, locks, drafts, and the settings, which the driver writes as its own machine resolves them."""
    named = {path.relative_to(folder).as_posix(): path for path in paths if path.is_file() and not path.is_symlink()}
    own = (CONFIG, LABELS, AXES)
    return {name: path.read_bytes() for name, path in named.items() if name not in own and not name.startswith(".")}


def write_files(folder: Path, files: Files) -> None:
    """The manifest is written last, as it marks the run finished."""
    for name in sorted(files, key=lambda name: name == MANIFEST):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in (METRICS, VOTES):
            write_table(folder / name, files[name].decode())
            continue
        with replacing(folder / name) as draft:
            draft.write_bytes(files[name])


def _attempt(job: Job, dataset: Dataset, send: Callable[[Message], None]) -> Message:
    require(job.release == release(), f"its node has fedqv {release()}; install {job.release} there, as on the driver")
    with _scratch() as scratch, overriding(os.environ, job.environment):
        write_files(scratch / "code", job.sources)
        with importing_from(scratch / "code"):
            plan = pickle.loads(job.plan)
            folder = scratch / "runs" / plan.name
            folder.mkdir(parents=True)
            write_files(folder, job.files)
            snapshots = _Snapshots(folder)
            event = carry_out(plan, folder, dataset, lambda event: send(Message(event, snapshots.take())), False)
        return Message(event, read_files(folder, folder.rglob("*")))


class _Snapshots:
    """Each new checkpoint with its tables, as often as SNAPSHOT_SECONDS allows."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sent = self._written_at()
        self.due = -math.inf

    def take(self) -> Files:
        if time.monotonic() < self.due or self._written_at() == self.sent:
            return {}
        self.sent, self.due = self._written_at(), time.monotonic() + SNAPSHOT_SECONDS
        return read_files(self.folder, (self.folder / name for name in (CHECKPOINT, METRICS, VOTES)))

    def _written_at(self) -> int | None:
        checkpoint = self.folder / CHECKPOINT
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None


@contextmanager
def _scratch() -> Iterator[Path]:
    """A temporary folder. A killed worker cannot remove its own, so the node's next run does."""
    root = Path(tempfile.gettempdir())
    for abandoned in root.glob("fedqv-run-*/"):
        with suppress(OSError), _holding(abandoned):  # Timeout, an OSError: its run is alive.
            pass
    folder = root / f"fedqv-run-{secrets.token_hex(8)}"
    with _holding(folder):
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    """Lock a scratch folder, and remove it afterwards."""
    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows removes it on release instead.
                lock.unlink()
