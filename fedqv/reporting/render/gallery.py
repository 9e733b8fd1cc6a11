"""Which pictures a report gets. They are most of its time and size, so their number is capped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from fedqv._internal.plots.style import MOST_LINES, method_styles
from fedqv._internal.plots.vote_map import vote_maps_png
from fedqv.experiments.store.filenames import VOTES
from fedqv.reporting.collect.layout import Sheet
from fedqv.reporting.collect.records import UNUSABLE, Record, explain
from fedqv.reporting.render.curve_panels import curves_pdf, curves_png, panels_of

DEFAULT_MAPS = 24
MOST_PANELS_IN_A_FIGURE = 24
MOST_PANELS = 60


@dataclass
class Gallery:
    """The pictures, by the title of their sheet."""

    curves: dict[str, bytes] = field(default_factory=dict)
    maps: dict[str, dict[str, bytes]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    pdf_curves: dict[str, bytes] = field(default_factory=dict)


def draw_gallery(sheets: Sequence[Sheet], metrics: Sequence[str], most_maps: int) -> Gallery:
    """The page's curves and vote maps."""
    gallery = Gallery()
    _draw_curves(gallery, sheets, metrics)
    _draw_maps(gallery, sheets, most_maps)
    return gallery


def _draw_curves(gallery: Gallery, sheets: Sequence[Sheet], metrics: Sequence[str]) -> None:
    room, cut = MOST_PANELS, 0
    panels_by_sheet = [panels_of(sheet) for sheet in sheets]
    every_line = {line: None for panels in panels_by_sheet for lines in panels.values() for line in lines}
    for sheet, everything in zip(sheets, panels_by_sheet, strict=True):
        shown = list(everything)[: min(room, MOST_PANELS_IN_A_FIGURE)]
        commonest = dict(Counter(line for panel in shown for line in everything[panel]).most_common(MOST_LINES))
        # While there are styles enough, a line keeps its own in every figure.
        styles = method_styles(every_line if len(every_line) <= MOST_LINES else commonest)
        panels = {panel: {line: runs for line, runs in everything[panel].items() if line in styles} for panel in shown}
        panels = {panel: lines for panel, lines in panels.items() if lines}
        cut += sum(map(len, everything.values())) - sum(map(len, panels.values()))
        if panels:
            drawn = [record for lines in panels.values() for runs in lines.values() for record in runs]
            measured = [metric for metric in metrics if any(record.has(metric) for record in drawn)]
            gallery.curves[sheet.title] = curves_png(sheet.title, panels, measured, styles)
            gallery.pdf_curves[sheet.title] = curves_pdf(sheet.title, panels, measured, styles)
            room -= len(panels)
    if cut:
        gallery.notes.append(
            f"{cut} cells are in the tables but have no curve: a figure holds {MOST_LINES} lines and "
            f"{MOST_PANELS_IN_A_FIGURE} panels for each metric, and a report {MOST_PANELS}; report on a smaller folder"
        )


def _draw_maps(gallery: Gallery, sheets: Sequence[Sheet], most: int) -> None:
    """One seed of each cell. Runs with attackers and budgets come first, and the sheets take turns."""
    candidates = []
    for sheet in sheets:
        firsts = {place: next((run for run in cell if run.finished), None) for place, cell in sheet.cells.items()}
        weighed = [(place, run) for place, run in firsts.items() if run and _has_votes(run)]
        weighed.sort(key=lambda candidate: _rank(candidate[1]))
        candidates += [(turn, sheet.title, place, run) for turn, (place, run) in enumerate(weighed)]
    candidates.sort(key=lambda candidate: (_rank(candidate[3]), candidate[0]))
    for _, title, place, record in candidates[:most]:
        try:
            picture = vote_maps_png(record.run.votes)
        except UNUSABLE as error:
            gallery.notes.append(f"{record.name} has no vote map: {explain(error, record.run, VOTES)}")
        else:
            gallery.maps.setdefault(title, {})[f"{' / '.join(place)}, seed {record.seed}"] = picture
    if 0 < most < len(candidates):
        gallery.notes.append(f"{most} of {len(candidates)} cells have a vote map; --maps {len(candidates)} draws all")


def _has_votes(record: Record) -> bool:
    """A rule such as a median gives no weights."""
    return record.has("attacker_weight") or record.has("honest_budget")


def _rank(record: Record) -> tuple[bool, bool]:
    return record.settings["attack"] == "NoAttack", not record.has("honest_budget")
