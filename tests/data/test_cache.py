import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fedqv.data import loading
from fedqv.data.readers import npz
from tests.data.helpers import load


@pytest.fixture
def parses(monkeypatch):
    """Writes set.npz as an old file, and lists the times it is parsed."""
    np.savez("set.npz", x=np.eye(4), y=["a", "b", "a", "b"], party=["p", "p", "q", "q"])
    os.utime("set.npz", (1e9, 1e9))
    calls, read = [], npz.read

    def counted(path):
        calls.append(path)
        time.sleep(0.02)  # lets concurrent loaders overlap
        return read(path)

    monkeypatch.setattr(npz, "read", counted)
    return calls


def load_afresh():
    loading._loaded.clear()
    return load("set.npz")


def content(data):
    arrays = [array.tolist() for array in (*data.train, data.mean, data.std)]
    return arrays, data.test, data.name, data.class_names, data.writers, data.checksum


def test_a_file_is_parsed_once(parses):
    first = load("set.npz")
    assert load("set.npz", parties=2) is first
    assert content(load_afresh()) == content(first)
    assert len(parses) == 1


def test_concurrent_loaders_wait_for_one_parse(parses):
    with ThreadPoolExecutor(4) as pool:
        assert len({data.checksum for data in pool.map(load, ["set.npz"] * 4)}) == 1
    assert len(parses) == 1


def test_an_edit_is_noticed_and_replaces_the_cache(parses):
    before = load("set.npz")
    np.savez("set.npz", x=2 * np.eye(4), y=["a", "b", "a", "b"], party=["p", "p", "q", "q"])
    os.utime("set.npz", (1e9, 1e9))
    after = load("set.npz")
    assert after.train.x.max() == 2
    assert after.checksum != before.checksum
    assert len(list(Path("root/fedqv-cache").glob("*.npz"))) == 1


def test_an_edit_within_one_tick_of_the_file_clock_is_noticed(monkeypatch):
    file = Path("t.csv")
    frozen = SimpleNamespace(st_size=1, st_mtime_ns=time.time_ns(), st_ctime_ns=0)
    monkeypatch.setattr(loading.time, "time_ns", lambda: frozen.st_mtime_ns)
    coarse = SimpleNamespace(stat=lambda: frozen, open=file.open)
    prints = set()
    for text in "12":
        file.write_text(text)
        prints.add(loading._fingerprint([coarse], may_be_edited=True))
    assert len(prints) == 2


def test_a_cache_damaged_anywhere_never_gives_other_data(parses):
    expected = content(load("set.npz"))
    (cached,) = Path("root/fedqv-cache").glob("*.npz")
    whole = cached.read_bytes()
    flips = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(0, len(whole), 97)]
    for damaged in [*flips, whole[:-30], b""]:
        cached.write_bytes(damaged)
        assert content(load_afresh()) == expected
    count = len(parses)
    load_afresh()
    assert len(parses) == count


def test_an_unwritable_root_falls_back_on_the_users_cache(parses):
    Path("root").touch()  # unlike a mode, this also stops the superuser
    assert content(load_afresh()) == content(load_afresh())
    assert len(parses) == 1
    assert list(Path("user-cache/fedqv-cache").glob("set-*.npz"))


def test_data_loads_with_nowhere_to_cache_it(parses):
    Path("root").touch()
    Path("user-cache").touch()
    assert load("set.npz").class_names == ("a", "b")


def test_a_full_disk_leaves_no_partial_cache(parses, monkeypatch):
    def fill(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill)
    assert load("set.npz").classes == 2
    assert {path.suffix for path in Path("root/fedqv-cache").iterdir()} <= {".lock"}
