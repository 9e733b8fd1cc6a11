import io
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

pytest.importorskip("flwr")

from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord

from fedqv.aggregators import FedAvg, FedQV
from tests.integrations.flower.fakes import NODES, FakeGrid, assert_same_model, honest, network, packed, run

pytestmark = pytest.mark.usefixtures("in_server_app")

# It trains the most batches, so its counter would show in the model if it were let in.
FAULTY, OTHERS = 2**64 - 1, [2, 77, 2**53 + 1, 2**63, 2**64 - 2]


def changed(record, name, value):
    """A client whose reply has this entry set, or removed if it is None."""

    def client(message):
        reply = honest(message)
        target = reply.content if record is None else reply.content[record]
        if value is None:
            del target[name]
        else:
            target[name] = value
        return reply

    return client


def weight(array):
    return changed("arrays", "0.weight", array if isinstance(array, Array) else Array(array))


def declared(data, stype="numpy.ndarray"):
    return weight(Array("float32", (6, 4), stype, data))


def written(write, content):
    write(buffer := io.BytesIO(), content)
    return buffer.getvalue()


def signed_by(node, client):
    def signed(message):
        reply = client(message)
        reply.metadata.__dict__["_src_node_id"] = node
        return reply

    return signed


def failing(message):
    return Message(Error(2, "out of\nmemory"), reply_to=message)


def garbled(message):
    id, parts = packed(reply := honest(message))
    record = reply.content["arrays"].object_id
    return [(id, parts | {record: parts[record][:-1] + b"!"})]


GOOD = np.ones((6, 4), np.float32)
HUGE = {"descr": "<f4", "fortran_order": False, "shape": (2**60,)}
FAULTS = {
    "silent": (lambda _: None, "no reply"),
    "error": (failing, r"error: 'out of\nmemory'"),
    "dead": (signed_by(1, failing), "out of"),
    "twice": (lambda message: [honest(message), honest(message)], "2 replies"),
    "another's name": (signed_by(77, honest), "names another sender"),
    "garbled record": (garbled, "cannot be unpacked"),
    "no arrays": (changed(None, "arrays", None), "0 ArrayRecords"),
    "two arrays": (changed(None, "more", ArrayRecord()), "2 ArrayRecords"),
    "no metrics": (changed(None, "metrics", None), "0 MetricRecords"),
    "two metrics": (changed(None, "more", MetricRecord()), "2 MetricRecords"),
    "missing array": (changed("arrays", "3.bias", None), "'3.bias' is missing"),
    "extra array": (changed("arrays", "4.bias", Array(GOOD)), "no array '4.bias'"),
    "transposed": (weight(GOOD.T), "is float32 (4, 6), not float32 (6, 4)"),
    "float64": (weight(GOOD.astype(float)), "is float64"),
    "text": (weight(GOOD.astype(str)), "not float32"),
    "float counter": (changed("arrays", "1.num_batches_tracked", Array(np.array(1.0))), "not int64"),
    "false shape": (declared(Array(GOOD[:1]).data), "is float32 (1, 4)"),
    "no bytes": (declared(b""), "cannot be decoded"),
    "junk": (declared(b"junk" * 30), "cannot be decoded"),
    "truncated": (declared(Array(GOOD).data[:-4]), "cannot be decoded"),
    "pickled": (declared(written(np.save, GOOD.astype(object))), "cannot be decoded"),
    "archive": (declared(written(np.savez, GOOD)), "cannot be decoded"),
    "huge header": (declared(written(np.lib.format.write_array_header_1_0, HUGE)), "cannot be decoded"),
    "unknown encoding": (declared(Array(GOOD).data, "other"), "cannot be decoded"),
    "nan weight": (weight(GOOD * math.nan), "not finite"),
    "inf weight": (weight(GOOD * math.inf), "not finite"),
    "nan buffer": (changed("arrays", "1.running_var", Array(GOOD[:, 0] * math.nan)), "not finite"),
    "no score": (changed("metrics", "score", None), "'score' is missing"),
    "list score": (changed("metrics", "score", [0.5]), "'score' is not one finite number"),
    "nan score": (changed("metrics", "score", math.nan), "'score' is not one finite number"),
    "score of 2": (changed("metrics", "score", 2), "out of range"),
    "no size": (changed("metrics", "num-examples", None), "'num-examples' is missing"),
    "list size": (changed("metrics", "num-examples", [5]), "'num-examples' is not one finite number"),
    "inf size": (changed("metrics", "num-examples", math.inf), "'num-examples' is not one finite number"),
    "size of 0": (changed("metrics", "num-examples", 0), "not positive"),
    "negative size": (changed("metrics", "num-examples", -5), "not positive"),
}


def run_with(client, rule=FedQV, rounds=2):
    return run(rule(), FakeGrid([*OTHERS, FAULTY], {FAULTY: client}), rounds)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_costs_only_its_own_vote(fault, caplog):
    client, problem = FAULTS[fault]
    strategy, result = run_with(client)
    without, expected = run(grid=FakeGrid(OTHERS))

    assert_same_model(result, expected)
    assert [row for row in strategy.votes if row["node"] != FAULTY] == without.votes
    last = strategy.votes[-1]
    assert (last["node"], last["weight"], last["budget"]) == (FAULTY, 0, 30)
    assert problem in last["problem"]
    assert f"node {FAULTY} has no vote: {last['problem']}" in caplog.text
    assert dict(result.train_metrics_clientapp[2]) == {**expected.train_metrics_clientapp[2], "nodes": 6, "screened": 1}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(place=st.integers(0, 127), junk=st.binary(min_size=1, max_size=4))
def test_no_damage_to_an_arrays_header_stops_a_round(place, junk):
    data = Array(GOOD).data
    strategy, result = run_with(declared(data[:place] + junk + data[place + len(junk) :]), rounds=1)
    assert [row["problem"] for row in strategy.votes[:-1]] == [""] * len(OTHERS)
    assert all(np.isfinite(values).all() for values in result.arrays.to_numpy_ndarrays())


@pytest.mark.parametrize(("name", "value"), [("train_loss", math.nan), ("curve", [1.0]), ("screened", 9)])
def test_an_odd_extra_metric_costs_nothing(name, value):
    _, result = run_with(changed("metrics", name, value), FedAvg)
    assert_same_model(result, run_with(honest, FedAvg)[1])
    metrics = result.train_metrics_clientapp[2]
    assert metrics["screened"] == 0
    assert all(map(math.isfinite, metrics.values()))


def test_the_order_of_a_replys_arrays_does_not_matter():
    def reversing(message):
        reply = honest(message)
        reply.content["arrays"] = ArrayRecord(dict(list(reply.content["arrays"].items())[::-1]))
        return reply

    assert_same_model(run_with(reversing, FedAvg)[1], run_with(honest, FedAvg)[1])


def test_a_round_without_any_reply_keeps_the_model():
    _, result = run(grid=FakeGrid(clients=dict.fromkeys(NODES, failing)))
    assert_same_model(result, network())


def test_a_lost_superlink_is_not_blamed_on_the_nodes():
    class Lost(FakeGrid):
        def get_node_ids(self):
            return self.pull_messages([]) if self.sent else self.nodes

        def pull_messages(self, message_ids):
            raise ConnectionError

    with pytest.raises(ConnectionError):
        run(grid=Lost(), rounds=1)
