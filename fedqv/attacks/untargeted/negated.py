"""What the FedQV authors' code runs under the names of the Krum and Trim attacks."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fedqv.attacks._crafting import Knows, ModelPoisoning, from_every_attacker, require_choice, usable
from fedqv.attacks.base import Knowledge
from fedqv.core import geometry

Pick = Literal["krum", "trimmed_mean"]


class NegatedModel(ModelPoisoning):
    """Sends minus a whole model, as the FedQV authors' code does for its Krum and Trim attacks.

    A robust rule makes one model m of the round's clean ones, the attackers' own included. All attackers send the
    model −m, which is the update −m − w.

    Args:
        pick: How m is made: by `krum` with one neighbour, or as the `trimmed_mean` that cuts 40% from each end.
        knows: Whose models the attackers see: the `benign` ones too, or only their `own` clean ones.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> NegatedModel().poison_updates(toy_knowledge(own=[[9]], benign=[[1], [2]]))
        tensor([[-3.]])
    """

    def __init__(self, pick: Pick = "krum", knows: Knows = "benign") -> None:
        require_choice("pick", pick, Pick)
        self.pick = pick  # Before `knows`: the order of attributes is in the name of a run that was given an instance.
        super().__init__(knows)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        seen = [usable(knowledge.own)] + ([usable(knowledge.benign)] if self.knows == "benign" else [])
        parties = torch.cat([reports.parties for reports in seen])
        if not len(parties):
            return knowledge.own.updates
        clean = torch.cat([reports.updates for reports in seen])
        picked = clean[one_neighbour_krum(clean, parties)].double() if self.pick == "krum" else _trimmed_mean(clean)
        return from_every_attacker(-picked - 2 * knowledge.scene.global_model.double(), knowledge)


def one_neighbour_krum(updates: Tensor, parties: Tensor) -> int:
    """The row that lies closest to another."""
    nearest = geometry.squared_distances(updates).fill_diagonal_(math.inf).amin(dim=1)
    # The two closest always tie; the lower party id wins.
    by_id = parties.argsort()
    return int(by_id[nearest[by_id].argmin()])


def _trimmed_mean(updates: Tensor) -> Tensor:
    count, width = updates.shape
    cut = 2 * count // 5
    result = torch.empty(width, dtype=torch.float64)
    for columns in geometry.column_blocks(width):
        ordered = torch.from_numpy(np.sort(updates[:, columns].numpy(), axis=0))
        result[columns] = geometry.mean(ordered[cut : count - cut])
    return result
