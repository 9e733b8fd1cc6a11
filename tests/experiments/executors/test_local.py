import gc
import weakref

from fedqv import Aggregator
from tests.helpers import tiny

AT_WORK = weakref.WeakSet()


class CountsItsKind(Aggregator):
    def aggregate(self, reports):
        gc.disable()  # In the worker only: a collection that happens to come would hide the fault.
        AT_WORK.add(self)
        return reports.updates.mean(dim=0)

    def metrics(self):
        return {"alive": len(AT_WORK)}


def test_a_worker_frees_each_run_before_the_next(tmp_path):
    runs = tiny(tmp_path, aggregator=f"{__name__}.CountsItsKind", rounds=1, grid={"seed": [0, 1, 2]})
    assert [run.metrics["alive"].item() for run in runs] == [1, 1, 1]
