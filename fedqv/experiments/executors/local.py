"""The local executor: this process for a single run, worker processes for more."""

import gc
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle
import torch

from fedqv._internal.memory import memory_limit
from fedqv.experiments.executors.gpus import gpu_seats, take_a_gpu
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.runner import Event, attempt, record_failure
from fedqv.tracking.account import import_wandb, resolve_mode

Listener = Callable[[Plan, Event], None]

# How long to wait before asking again for a run that another command holds.
RETRY_SECONDS = 0.5
# Forked workers share the imports and the data. macOS and Windows cannot fork safely.
CAN_FORK = sys.platform == "linux"


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(plans: Sequence[Plan], force: bool, listener: Listener) -> None:
    """Carry out the plans on this machine, and tell the listener how each goes."""
    asked = plans[0].settings.workers
    on_gpu = any(plan.choice.accelerator == "cuda" for plan in plans)
    seats = seats_for(plans) if len(plans) > 1 else []
    if not seats:
        _load_once(plans)
        if on_gpu:
            take_a_gpu()
        for plan in plans:
            _run_here(plan, force, asked or available_cores(), listener)
        return
    # Beside a GPU, even a backward pass on the CPU starts threads that a forked worker would wait for.
    forking = CAN_FORK and not on_gpu and not torch.accelerator.is_available()
    if forking:
        _load_once(plans)
    threads = max(1, len(seats) // len(plans))
    _Pool(plans, force, threads, "fork" if forking else "spawn", seats[: len(plans)]).run(listener)


def seats_for(plans: Sequence[Plan]) -> list[int | None]:
    """A GPU's index, or None, for each worker. Unless `workers` is set, there are no more than memory holds."""
    asked, on_gpu = plans[0].settings.workers, [plan for plan in plans if plan.choice.accelerator == "cuda"]
    seats: list[int | None] = [*gpu_seats(on_gpu, asked)] if on_gpu else [None] * (asked or available_cores())
    fitting = max(1, int(memory_limit() // max(1, *(plan.memory for plan in plans))))
    if fitting >= min(len(seats), len(plans)):
        return seats
    if asked:
        warnings.warn(f"memory may hold only {fitting} of the {asked} workers", stacklevel=2)
    return seats if asked else seats[:fitting]


def _run_here(plan: Plan, force: bool, threads: int, listener: Listener) -> None:
    while True:
        event = attempt(plan, partial(listener, plan), force, threads)
        listener(plan, event)
        if event.kind != "busy":
            return
        force = False  # The other command is making the fresh result.
        time.sleep(RETRY_SECONDS)


def _load_once(plans: Sequence[Plan]) -> None:
    """What every worker would otherwise load for itself, and count in its first run's time."""
    import torch._dynamo  # noqa: F401  (the first optimiser imports it)

    if any(resolve_mode(mode) != "disabled" for mode in {plan.settings.wandb.mode for plan in plans}):
        import_wandb()
    if any(plan.choice.engine == "fused" for plan in plans):
        from fedqv.local.engines.fused.engine import warm_up

        warm_up()


class _Pool:
    """Unlike the standard library's pools, it replaces a killed worker and loses only that worker's run.

    Pebble does too, but it has no progress events, and its workers train on after their parent is killed.
    """

    def __init__(
        self, plans: Sequence[Plan], force: bool, threads: int, start_method: str, seats: list[int | None]
    ) -> None:
        self.seats = seats
        """For each worker that may run at once, its GPU."""
        self.taken: dict[Connection, int] = {}
        self.plans, self.threads = plans, threads
        self.context: Any = multiprocessing.get_context(start_method)
        self.waiting = deque((number, force, 0.0) for number in range(len(plans)))
        self.processes: dict[Connection, Any] = {}
        self.running: dict[Connection, int] = {}

    def run(self, listener: Listener) -> None:
        try:
            while self.waiting or self.running:
                while self.waiting and len(self.running) < len(self.seats) and self.waiting[0][2] <= time.monotonic():
                    number, force, _ = self.waiting.popleft()
                    self._assign(number, force)
                ready: Any = wait(list(self.running), timeout=RETRY_SECONDS)
                for connection in ready:
                    self._receive(connection, listener)
                # A child of the worker may hold its pipe open, so death does not always show there.
                for connection in [c for c in self.running if not self.processes[c].is_alive() and not c.poll()]:
                    self._bury(connection, listener)
        finally:
            self._close()

    def _assign(self, number: int, force: bool) -> None:
        idle = [c for c, process in self.processes.items() if c not in self.running and process.is_alive()]
        connection = idle[0] if idle else self._start_worker()
        self.running[connection] = number
        with suppress(OSError):  # If it has just died, that shows when its answer is awaited.
            connection.send((number, force))

    def _start_worker(self) -> Connection:
        ours, theirs = self.context.Pipe()
        forking = self.context.get_start_method() == "fork"
        plans = self.plans if forking else cloudpickle.dumps(self.plans)
        inherited = [ours, *self.processes] if forking else []
        held = {self.taken[connection] for connection in self.running}
        self.taken[ours] = seat = min(set(range(len(self.seats))) - held)
        arguments = theirs, inherited, plans, self.threads, self.seats[seat]
        self.processes[ours] = self.context.Process(target=_serve, args=arguments)
        self.processes[ours].start()
        theirs.close()
        return ours

    def _receive(self, connection: Connection, listener: Listener) -> None:
        try:
            event = connection.recv()
        except (EOFError, OSError):
            self._bury(connection, listener)
            return
        number = self.running[connection]
        if event.kind not in ("round", "note"):
            del self.running[connection]
        if event.kind == "busy":
            self.waiting.append((number, False, time.monotonic() + RETRY_SECONDS))
        listener(self.plans[number], event)

    def _bury(self, connection: Connection, listener: Listener) -> None:
        plan, process = self.plans[self.running.pop(connection)], self.processes.pop(connection)
        connection.close()
        process.join()
        cause = f"was killed by signal {-process.exitcode}" if process.exitcode < 0 else "exited"
        reason = f"its worker {cause}; run the command again to resume it, with fewer workers if memory ran out"
        record_failure(plan.folder, reason)
        listener(plan, Event("failed", text=reason))

    def _close(self) -> None:
        for connection, process in self.processes.items():
            connection.close()
            if connection in self.running and process.pid is not None:
                process.terminate()
        for process in self.processes.values():
            if process.pid is not None:
                process.join(timeout=10)
                process.kill()


def _serve(connection: Connection, inherited: list[Connection], plans: Any, threads: int, gpu: int | None) -> None:
    """A worker's life. It ends when the pipe closes, so also when its parent is killed."""
    for other_end in inherited:
        other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if gpu is not None:
        torch.cuda.set_device(gpu)
    plans = cloudpickle.loads(plans) if isinstance(plans, bytes) else plans
    gc.freeze()  # So that a collection passes over the imports.

    def notify(event: Event) -> None:
        try:
            connection.send(event)
        except OSError:
            sys.exit(1)

    with suppress(EOFError, OSError):
        while True:
            number, force = connection.recv()
            notify(attempt(plans[number], notify, force, threads))
            gc.collect()  # A Trainer's cycles hold the run's data, and Python would wait for dozens of runs.
