"""The Ray executor. Only this process, the driver, touches `out`, the data's files and the plug-ins' files."""

import os
import shutil
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from filelock import FileLock, Timeout

from fedqv._internal.plugins.blame import one_line
from fedqv.core.errors import ConfigError, DataError, StoreError, require
from fedqv.data import load_dataset
from fedqv.experiments.executors.local import RETRY_SECONDS, Listener, available_cores
from fedqv.experiments.executors.ray.plugins import UserCode
from fedqv.experiments.executors.ray.session import ray_session
from fedqv.experiments.executors.ray.task import Files, Job, Message, read_files, release, train, write_files
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.runner import Event, prepare_folder, record_failure
from fedqv.experiments.store.lock import claim
from fedqv.experiments.store.run import Run
from fedqv.tracking.account import resolve_mode

# A run fails when this many workers have been lost under it.
MAX_LOSSES = 3
# How long an autoscaler gets to add a node when none can take any of the runs that are left.
NODE_WAIT_SECONDS = 600
_CENSUS_SECONDS = 2
_SMALLEST_SHARE = 0.0001
_OFFLINE_RUNS = "wandb/offline-run-"


def run_on_ray(
    plans: Sequence[Plan], force: bool, listener: Listener, address: str | None = None, gpus_per_run: float = 0.0
) -> None:
    """Carry out the plans on Ray, and tell the listener how each goes."""
    require(
        gpus_per_run == 0 or _SMALLEST_SHARE <= gpus_per_run <= 1,
        f"gpus_per_run must be from {_SMALLEST_SHARE} to 1, as a run trains on one GPU, not {gpus_per_run:g}",
    )
    require(
        gpus_per_run > 0 or all(plan.choice.accelerator != "cuda" for plan in plans),
        "these runs train on cuda, so Ray needs their share of a GPU; add --gpus_per_run 0.25, or --accelerator cpu",
    )
    runs = [_Run(plan, gpus_per_run if plan.choice.accelerator == "cuda" else 0.0, force) for plan in plans]
    code = UserCode(plans)
    with ray_session(address, plans[0].settings.workers or available_cores()) as private:
        for gpus in {run.gpus for run in runs} if private else ():
            require(_slots(gpus) > 0, f"gpus_per_run is {gpus:g}, but this machine has no GPU; give --ray_address")
        _Driver(runs, code, listener).run()


@dataclass
class _Run:
    plan: Plan
    gpus: float
    force: bool
    not_before: float = 0.0
    lock: FileLock | None = None
    begun: bool = False
    """Whether a worker has answered. Until then the folder keeps what it holds, even under `force`."""
    losses: int = 0


class _Driver:
    def __init__(self, runs: Sequence[_Run], code: UserCode, listener: Listener) -> None:
        import ray

        self.runs, self.code, self.listener = runs, code, listener
        self.task: Any = ray.remote(num_cpus=1, max_retries=0)(train)
        self.datasets = _put_datasets([run.plan for run in runs])
        # A queue for each GPU share, so that runs which wait for a GPU hold up no others.
        self.waiting = {gpus: deque(run for run in runs if run.gpus == gpus) for gpus in {run.gpus for run in runs}}
        self.streams: dict[Any, _Run] = {}
        self.slots: dict[float, int] = {}
        self.next_census = 0.0
        self.last_possible = time.monotonic()

    def run(self) -> None:
        import ray

        try:
            while self.streams or any(self.waiting.values()):
                self._count_slots()
                self._fill()
                for stream in self._ready():
                    self._receive(stream)
        finally:
            for stream in self.streams:
                with suppress(ray.exceptions.RayError):
                    ray.cancel(stream, force=True)
            for run in self.runs:
                _unlock(run)

    def _count_slots(self) -> None:
        """Nodes come and go. Ray would keep a task that fits on none of them waiting for ever."""
        now = time.monotonic()
        if now < self.next_census:
            return
        self.next_census = now + _CENSUS_SECONDS
        left = [*self.streams.values(), *(queue[0] for queue in self.waiting.values() if queue)]
        examples = {run.gpus: run for run in left}
        for gpus, run in examples.items():
            before, self.slots[gpus] = self.slots.get(gpus), _slots(gpus)
            if self.slots[gpus] == 0 and before != 0:
                wait = f"waiting {NODE_WAIT_SECONDS} s for one to join (Ctrl-C stops)"
                self.listener(run.plan, Event("note", text=f"no Ray node has {_needs(gpus)}; {wait}"))
        if any(self.slots[gpus] for gpus in examples):
            self.last_possible = now
        elif now - self.last_possible > NODE_WAIT_SECONDS:
            raise ConfigError(f"no Ray node has {_needs(min(examples))}; add one, and run the command again")

    def _fill(self) -> None:
        in_flight = Counter(run.gpus for run in self.streams.values())
        for gpus, queue in self.waiting.items():
            # Some more than fit: no worker idles between runs, and an autoscaler sees the demand.
            room = self.slots.get(gpus, 0) * 3 // 2 + 1 - in_flight[gpus]
            now = time.monotonic()
            while queue and room > 0 and len(self.streams) < _most_locks() and queue[0].not_before <= now:
                room -= self._start(queue.popleft())

    def _start(self, run: _Run) -> bool:
        """Send the run to the cluster, unless it is taken or finished. Returns whether it went."""
        try:
            if run.lock is None:
                lock = claim(run.plan.folder)
                lock.acquire()
                run.lock = lock
                if not run.force and Run(run.plan.folder).status == "finished":
                    self._end(run, Event("skipped"))
                    return False
            job = self._job(run)
        except Timeout:
            run.force = False  # The other command is making the fresh result.
            run.not_before = time.monotonic() + RETRY_SECONDS
            self.waiting[run.gpus].append(run)
            self.listener(run.plan, Event("busy"))
            return False
        except (StoreError, OSError) as error:
            self._end(run, Event("failed", text=one_line(error)))
            return False
        task = self.task.options(num_gpus=run.gpus, name=run.plan.name)
        self.streams[task.remote(job, self.datasets[run.plan.data_checksum])] = run
        return True

    def _job(self, run: _Run) -> Job:
        folder = run.plan.folder
        wanted = (path for path in folder.rglob("*") if not path.is_relative_to(folder / "wandb"))
        files = {} if run.force else read_files(folder, wanted)
        # A node that is logged in to W&B must not upload what the driver would keep offline.
        mode = resolve_mode(run.plan.settings.wandb.mode)
        environment: dict[str, str] = {} if mode == "online" else {"WANDB_MODE": mode}
        return Job(self.code.pack(run.plan), self.code.sources, files, environment, release())

    def _ready(self) -> list[Any]:
        import ray

        streams = list(self.streams)
        if not streams:
            time.sleep(RETRY_SECONDS)
            return []
        ray.wait(streams, timeout=RETRY_SECONDS)
        return ray.wait(streams, num_returns=len(streams), timeout=0)[0]

    def _receive(self, stream: Any) -> None:
        import ray

        run = self.streams[stream]
        try:
            message = ray.get(next(stream))
        except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
            cause = str(error).strip().splitlines()[-1]
            reason = f"its worker could not start it ({cause}); install the same fedqv on every node"
            message = Message(Event("failed", text=reason), {})
        except (ray.exceptions.RayError, StopIteration) as error:
            run.losses += 1
            lost = f"its worker was lost ({type(error).__name__})"
            if run.losses < MAX_LOSSES:
                self._drop(stream)
                self.listener(run.plan, Event("note", text=f"{lost}; attempt {run.losses + 1} of {MAX_LOSSES}"))
                self._start(run)
                return
            reason = f"{lost} in each of {MAX_LOSSES} attempts; check the nodes' memory, and run the command again"
            message = Message(Event("failed", text=reason), {})
        try:
            _gather(run, message.files)
        except (StoreError, OSError) as error:
            message = Message(Event("failed", text=one_line(error)), {})
        if not message.is_last:
            self.listener(run.plan, message.event)
            return
        if message.files:
            del self.streams[stream]
        else:  # The ending is the driver's verdict, so the task may still be training.
            self._drop(stream)
            record_failure(run.plan.folder, message.event.text)
        self._end(run, message.event)

    def _drop(self, stream: Any) -> None:
        import ray

        ray.cancel(stream, force=True)
        del self.streams[stream]

    def _end(self, run: _Run, event: Event) -> None:
        _unlock(run)
        self.listener(run.plan, event)


def _gather(run: _Run, files: Files) -> None:
    folder = run.plan.folder
    if not run.begun:
        prepare_folder(run.plan, folder, run.force)
        run.begun, run.force = True, False
    if any(name.startswith(_OFFLINE_RUNS) for name in files):
        # The new offline run holds the whole history.
        for stump in folder.glob(f"{_OFFLINE_RUNS}*"):
            shutil.rmtree(stump, ignore_errors=True)
    write_files(folder, files)


def _unlock(run: _Run) -> None:
    if run.lock is not None:
        run.lock.release()
        run.lock = None


def _put_datasets(plans: Sequence[Plan]) -> dict[str, Any]:
    """A reference to each distinct data set, by checksum. Ray copies it once to each node that needs it."""
    import ray

    references = {}
    for checksum, plan in {plan.data_checksum: plan for plan in plans}.items():
        dataset = load_dataset(plan.settings.data)
        if dataset.checksum != checksum:
            raise DataError(f"{plan.settings.data.name} changed while the command was starting; run it again")
        references[checksum] = ray.put(dataset)
    return references


def _slots(gpus: float) -> int:
    """How many runs with this share of a GPU the cluster's nodes can hold at once."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not gpus:
        return sum(int(node.get("CPU", 0)) for node in nodes)
    return sum(int(min(node.get("CPU", 0), node.get("GPU", 0) * int(1 / gpus))) for node in nodes)


def _needs(gpus: float) -> str:
    return f"a CPU and {gpus:g} of a GPU" if gpus else "a CPU"


def _most_locks() -> int:
    """Each run in flight keeps its lock file open."""
    return max(1, os.sysconf("SC_OPEN_MAX") // 2) if hasattr(os, "sysconf") else 256
