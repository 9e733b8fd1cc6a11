"""Telling apart runs whose configs are equal, so that no seed counts twice and no two codes are averaged."""

from collections import defaultdict

from fedqv.plots.report.records import Record
from fedqv.plots.report.settings import ClassPath, is_under, parent_of, provenance

_PARTS = ("aggregator", "attack", "model")


def settle_versions(records: list[Record]) -> tuple[list[Record], list[str]]:
    """The records that count, oldest first, no two with the same settings and seed; and notes on the others."""
    _inherit_provenance(records)
    repeats = defaultdict(list)
    for record in records:
        repeats[_key(record)].append(record)
    notes = {record: note for same in repeats.values() for record in same if (note := _why_left_out(record, same))}
    kept = [record for record in records if record not in notes]
    return kept, [*notes.values(), *_number_versions(kept)]


def _key(record: Record) -> tuple[int, frozenset[tuple[str, str]]]:
    return record.seed, frozenset(record.settings.items())


def _inherit_provenance(records: list[Record]) -> None:
    """A run without a manifest is placed with the finished run most like it. None of its numbers is averaged."""
    donors = {frozenset(record.settings.items()): record for record in records if record.finished}
    for record in records:
        if donors and not record.finished:
            own = frozenset(record.settings.items())
            donor = donors[max(donors, key=lambda items: (len(items & own), donors[items].time))]
            for key, value in provenance(donor.run.manifest).items():
                if record.settings.get(parent_of(key)) == donor.settings.get(parent_of(key)):
                    record.settings.setdefault(key, value)


def _why_left_out(record: Record, same: list[Record]) -> str | None:
    copies = [other for other in same if other.hash == record.hash]
    if (best := max(copies, key=lambda other: other.finished)) is not record:
        return f"{record.name} is left out: it is a copy of {best.name}"
    later = [other for other in same[same.index(record) :] if other not in copies]
    if later and not record.finished:
        return f"{record.name} ({record.status}) is left out: {later[-1].name} is a later try at the same settings"
    return None


def _number_versions(records: list[Record]) -> list[str]:
    """The folders' hashes show that code changed, but not when: a new version starts where a run is repeated."""
    by_part = defaultdict(list)
    for record in records:
        part = _likeliest_edited(record)
        by_part[part, record.settings[part]].append(record)
    notes = []
    for (part, class_path), users in by_part.items():
        versions: list[dict[object, Record]] = [{}]
        for record in users:
            if _key(record) in versions[-1]:
                versions.append({})
            versions[-1][_key(record)] = record
        if len(versions) > 1:
            for number, version in enumerate(versions, 1):
                for record in version.values():
                    record.settings[f"{part}.version"] = str(number)
            notes.append(
                f"{class_path} has runs with equal settings and seed but different hashes, so some code changed "
                f"between them; they are split into {len(versions)} versions by the order in which they finished, "
                "which is a guess: check it in the page's list of runs, or move the old folders away"
            )
    return notes


def _likeliest_edited(record: Record) -> str:
    plugins = [key for key, value in record.settings.items() if isinstance(value, ClassPath) and "." in value]
    return next((part for part in _PARTS if any(is_under(key, part) for key in plugins)), "aggregator")
