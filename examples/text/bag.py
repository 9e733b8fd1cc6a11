"""A text model. As it starts with an embedding, it is given the ids as int64."""

from torch import Tensor, nn


class BagOfWords(nn.Module):
    def __init__(self, classes: int, words: int = 2000) -> None:
        super().__init__()
        self.evidence = nn.EmbeddingBag(words, classes, mode="sum", padding_idx=0)
        nn.init.zeros_(self.evidence.weight)

    def forward(self, ids: Tensor) -> Tensor:
        return self.evidence(ids)
