"""Redraw paper_figures/, and the generated tables in the docs."""

from pathlib import Path

from fedqv._internal.files import write_text
from fedqv._internal.plots.style import save, style
from fedqv.reporting.render.tables import Table
from paper_figures.scripts import (
    audited,
    curve_figures,
    guarded,
    leaderboard,
    map_figures,
    other_papers,
    published,
    tables,
)
from paper_figures.scripts.claims import checks_table, claims, overview
from paper_figures.scripts.engines import reference_engine
from paper_figures.scripts.measured import PROTOCOL_NAMES, experiment
from paper_figures.scripts.methods import methods
from paper_figures.scripts.pages import refreshed
from paper_figures.scripts.pretrained import pretrained

OUTPUT = Path(__file__).parents[1]
ROOT = OUTPUT.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "docs/reproduction.md",
    ROOT / "docs/pretrained.md",
    ROOT / "docs/choosing.md",
    *sorted(ROOT.glob("docs/results/*.md")),
]
FIGURES = [
    map_figures.table1_beside_paper,
    map_figures.figure1_triangle,
    curve_figures.figure2a_convergence,
    curve_figures.figure2b_backdoor,
    curve_figures.figure2c_adaptive_budget,
    curve_figures.figure2d_multi_krum,
    curve_figures.figure4_weights,
    map_figures.figure5_hyperparameters,
    curve_figures.claim1_convex,
    guarded.sign_veto,
]


def page_tables() -> dict[str, Table | str]:
    judged = list(zip(*map(claims, PROTOCOL_NAMES), strict=True))
    return {
        "claims": overview(judged),
        "coverage": tables.coverage(),
        "verdicts": published.verdict_counts(),
        "table1_aim": published.table1_aim(),
        "table1_agreement": published.table1_agreement(),
        "table1_mnist": published.mnist_headline(),
        "table1_by_attack": published.table1_by_attack(),
        "reference_engine": reference_engine(),
        "rectification": tables.rectification(),
        "server_scores": tables.server_scores(),
        "readings": tables.vote_table(experiment("claim1_readings"), ["data", "method"]),
        "shares": tables.attacker_shares(),
        "cifar10": tables.cifar10(),
        "multi_krum": tables.vote_table(experiment("table5_multi_krum"), ["data", "attack", "method"]),
        "false_scores": tables.vote_table(experiment("claim6_false_scores"), ["data", "attack"]),
        "audited": audited.targets("audited", audited.ALLOWED_LOSS),
        "guarded": audited.targets("guarded", audited.ALLOWED_LOSS_WHEN_GUARDED),
        "methods": methods(),
        "pretrained": pretrained(),
        **{name: audited.attacked(name) for name in ("audited_attacked", "guarded_attacked")},
        "guarded_ablation": guarded.ablation(),
        "guarded_models": guarded.models(),
        "sign_veto": guarded.sign_veto_table(),
        "guarded_warm": guarded.warm(),
        "guarded_cifar10": guarded.cifar10(),
        **leaderboard.page_tables(),
        "other_papers": other_papers.agreement(),
        **{paper: other_papers.beside_published(paper) for paper in other_papers.PAPERS},
        "bucketing_victims": other_papers.bucketing_victims(),
        "in_byzfl": other_papers.in_byzfl(),
        "cifar10_modern": other_papers.cifar10_modern(),
        **{f"claim{number}": checks_table(sides) for number, sides in enumerate(judged, 1)},
        **{f"published{number}": published.beside_published(number) for number in published.EXPERIMENTS},
    }


def main() -> None:
    for draw in FIGURES:
        with style():
            save(draw(), OUTPUT / draw.__name__)
    for name, table in tables.paper_tables().items():
        table.save(OUTPUT / name)
    generated = page_tables()
    for page in PAGES:
        write_text(page, refreshed(page, generated))
    print(f"Redrew {OUTPUT.name}/ and the tables in {', '.join(page.name for page in PAGES)}")


if __name__ == "__main__":
    main()
