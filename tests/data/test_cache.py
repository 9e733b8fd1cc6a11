import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fedqv.data import builtin, cache, loading
from fedqv.data.readers import npz
from tests.data.helpers import load


@pytest.fixture
def parses(monkeypatch):
    """Writes set.npz as an old file, and lists the times it is parsed."""
    np.savez("set.npz", x=np.eye(4), y=["a", "b", "a", "b"], party=["p", "p", "q", "q"])
    os.utime("set.npz", (1e9, 1e9))
    calls, read = [], npz.read

    def counted(path, settings):
        calls.append(path)
        time.sleep(0.02)  # lets concurrent loaders overlap
        return read(path, settings)

    monkeypatch.setattr(npz, "read", counted)
    return calls


def load_afresh(name="set.npz"):
    loading._loaded.clear()
    loading._tidied.clear()
    return load(name)


def copies(root="root"):
    return list(Path(root, "fedqv-cache").rglob("*.npz"))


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
    assert len(copies()) == 1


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
    (cached,) = copies()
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
    assert copies("user-cache")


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
    assert {path.suffix for path in Path("root/fedqv-cache").glob("*/*")} <= {".lock"}


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_users_data_is_never_open_to_others_even_as_a_draft(parses, monkeypatch, usual_umask):
    drafts, save = [], np.savez

    def watched(file, **arrays):
        drafts.append(mode(Path(file.name)))
        save(file, **arrays)

    monkeypatch.setattr(np, "savez", watched)
    load("set.npz")
    (copy,) = copies()
    assert (drafts, mode(copy), mode(copy.parent)) == ([0o600], 0o600, 0o700)
    assert list(Path("root/fedqv-cache").iterdir()) == [copy.parent]
    assert mode(copy.parent.parent) == 0o755


@pytest.mark.parametrize("fault", ["open", "a link", "another's"])
def test_a_private_folder_that_is_not_private_is_not_used(parses, monkeypatch, fault):
    folder = Path("root/fedqv-cache", cache._PRIVATE)
    folder.parent.mkdir(parents=True)
    if fault == "a link":
        Path("elsewhere").mkdir(mode=0o700)
        folder.symlink_to(Path("elsewhere").absolute())
    else:
        folder.mkdir()
        folder.chmod(0o750 if fault == "open" else 0o700)
    if fault == "another's":
        monkeypatch.setattr(cache, "_USER", os.geteuid() + 1)
    assert load("set.npz").classes == 2
    assert not list(folder.iterdir())
    assert len(copies("user-cache")) == (fault != "another's")


def test_copies_that_earlier_releases_left_open_are_removed_by_their_owner(monkeypatch):
    built_in = cache.stem("mnist", builtin.key("mnist", Path("root").absolute()))
    kept = {f"{built_in}.npz", f"{built_in}.npz.lock", "notes.npz"}
    private = {"mnist-0123456789ab.npz", "patients-0123456789ab.npz.lock", "patients-0123456789ab.part"}
    folders = Path("root/fedqv-cache"), Path("user-cache/fedqv-cache")
    for folder in folders:
        folder.mkdir(parents=True)
        for name in kept | private:
            (folder / name).touch()
    with monkeypatch.context() as as_another:
        as_another.setattr(cache, "_USER", os.geteuid() + 1)
        load_afresh("sample")
    assert [{file.name for file in folder.iterdir()} for folder in folders] == [kept | private] * 2
    load_afresh("sample")
    assert [{file.name for file in folder.iterdir()} for folder in folders] == [kept] * 2


def test_a_copy_goes_once_its_source_is_gone(parses):
    load("set.npz")
    load_afresh("sample")
    assert copies()
    Path("set.npz").unlink()
    load_afresh("sample")
    assert not copies()


def test_the_cache_keeps_a_validation_set_and_the_features_names():
    np.savez("set.npz", x=[1, 2], y=[0, 1], x_val=[3], y_val=[1])
    Path("t.csv").write_text("drink,age,label\ntea,3,0\nmilk,4,1\n")
    for _ in range(2):
        assert load_afresh().validation.x.tolist() == [[3]]
        assert load_afresh("t.csv").feature_names == ("age", "drink=milk", "drink=tea")
