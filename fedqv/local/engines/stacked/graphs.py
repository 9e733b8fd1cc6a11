"""Replaying steps as CUDA graphs, which spares the time that Python takes to launch each kernel."""

from collections import Counter
from collections.abc import Callable, Hashable

import torch

# Libraries set themselves up during a step's first runs, which a graph must not record.
_RUNS_BEFORE_CAPTURE = 3


class Graphs:
    """Runs steps that read and write only tensors at fixed addresses. Off CUDA it simply calls them."""

    def __init__(self, device: torch.device) -> None:
        self.enabled = device.type == "cuda"
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._runs: Counter[Hashable] = Counter()
        if self.enabled:
            # No step keeps anything that it allocates, and they never overlap, so all can share one pool.
            self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def run(self, key: Hashable, step: Callable[[], None]) -> None:
        """Take the step once. Steps with one key must launch the same kernels on the same tensors."""
        if not self.enabled:
            step()
        elif self._runs[key] < _RUNS_BEFORE_CAPTURE:
            self._runs[key] += 1
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                step()
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if key not in self._graphs:
                self._graphs[key] = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graphs[key], pool=self._pool, stream=self._stream):
                    step()  # Capturing runs nothing.
            self._graphs[key].replay()
