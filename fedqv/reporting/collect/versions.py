"""Telling apart runs whose configs are equal, so that no seed counts twice and no two codes are averaged."""

from collections import defaultdict

from fedqv.experiments.plan.recipe import BY_CONTENT, is_path
from fedqv.reporting.collect.derived_arguments import merge_derived
from fedqv.reporting.collect.records import Record
from fedqv.reporting.collect.settings import add_newer_settings, parent_of, provenance

_CALLBACKS_CODE = "trainer.callbacks.code"


def settle_versions(records: list[Record]) -> tuple[list[Record], list[str]]:
    """The records that count, oldest first, no two with the same settings and seed; and notes on the others."""
    add_newer_settings([record.settings for record in records])
    merge_derived(records)
    _use_todays_digests(records)
    _inherit_provenance(records)
    _use_latest_paths(records)
    repeats = defaultdict(list)
    for record in records:
        repeats[record.seed, frozenset(record.settings.items())].append(record)
    left_out = {record: note for same in repeats.values() for record in same if (note := _why_left_out(record, same))}
    notes = list(left_out.values())
    for same in repeats.values():
        *earlier, latest = (record for record in same if record not in left_out)
        for record in earlier:
            record.settings["run"] = record.hash
            notes.append(f"{record.name} stands apart: {latest.name} has the same settings and seed, but another hash")
    return [record for record in records if record not in left_out], notes


def _use_todays_digests(records: list[Record]) -> None:
    """The first release gave the same plug-in another digest. Later manifests name both."""
    manifests = [record.run.manifest for record in records if record.finished]
    renamed = {was: now for manifest in manifests for was, now in manifest.get("former_digests", {}).items()}
    for record in records:
        digests = {key: value for key, value in record.settings.items() if key.endswith((".code", ".python_object"))}
        record.settings |= {key: renamed.get(value, value) for key, value in digests.items()}


def _inherit_provenance(records: list[Record]) -> None:
    """A run that has not recorded its data or its code gets those of the finished runs, if they all agree."""
    known = defaultdict(set)
    for record in records:
        for key in provenance(record.run.manifest) if record.finished else ():
            known[key, record.settings.get(parent_of(key))].add(record.settings[key])
    for (key, parent), (value, *others) in known.items():
        for record in records:
            unrecorded = not record.finished or key == _CALLBACKS_CODE  # The first release did not record that.
            if unrecorded and not others and record.settings.get(parent_of(key)) == parent:
                record.settings.setdefault(key, value)


def _use_latest_paths(records: list[Record]) -> None:
    """Runs on the same data, or from the same weights, are alike wherever those files were at the time."""
    for key, digest in BY_CONTENT.items():
        placed = [each.settings for each in records if digest in each.settings and is_path(key, each.settings[key])]
        latest = {settings[digest]: settings[key] for settings in placed}
        for settings in placed:
            settings[key] = latest[settings[digest]]


def _why_left_out(record: Record, same: list[Record]) -> str | None:
    copies = [other for other in same if other.hash == record.hash]
    if (best := max(copies, key=lambda other: other.finished)) is not record:
        return f"{record.name} is left out: it is a copy of {best.name}"
    later = [other for other in same[same.index(record) :] if other not in copies]
    if later and not record.finished:
        return f"{record.name} ({record.status}) is left out: {later[-1].name} is a later try at the same settings"
    return None
