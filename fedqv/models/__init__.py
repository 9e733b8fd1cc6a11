"""The built-in networks. Each takes the `shape` of one sample and the number of `classes`, and returns logits."""

from torch import nn

from fedqv.models.cnn import CNN, McMahanCNN
from fedqv.models.mlp import MLP
from fedqv.models.resnet import ResNet18

__all__ = ["CNN", "MLP", "McMahanCNN", "ResNet18"]

MODELS: dict[str, type[nn.Module]] = {"cnn": CNN, "mcmahan-cnn": McMahanCNN, "resnet18": ResNet18, "mlp": MLP}
