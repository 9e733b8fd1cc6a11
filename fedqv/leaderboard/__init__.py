"""The leaderboard: its frozen tracks, its recorded entries, and the way in for a new rule or attack.

Reading the board does not import torch.
"""

from typing import TYPE_CHECKING, Any

from fedqv._internal.startup import quick_import
from fedqv.leaderboard.ranking import Standing, board

if TYPE_CHECKING:
    from fedqv.leaderboard.entering import Challenge, Placing, rank_rule, try_attack

__all__ = ["Challenge", "Placing", "Standing", "board", "rank_rule", "try_attack"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fedqv.leaderboard' has no attribute {name!r}")
    return getattr(quick_import("fedqv.leaderboard.entering"), name)
