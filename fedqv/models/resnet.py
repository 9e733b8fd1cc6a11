"""ResNet18."""

from torch import Tensor, nn

from fedqv.models.cnn import image_shape


class ResNet18(nn.Module):
    """torchvision's ResNet18 with its ImageNet stem, untrained.

    Args:
        shape: One sample's shape. It comes from the data.
        classes: The number of classes. It comes from the data.

    Examples:
        >>> import torch
        >>> ResNet18()(torch.zeros(2, 3, 32, 32)).shape
        torch.Size([2, 10])
    """

    def __init__(self, shape: tuple[int, ...] = (3, 32, 32), classes: int = 10) -> None:
        from torchvision.models import resnet18  # Takes a second to import, and most runs never need it.

        super().__init__()
        channels, _, _ = image_shape(shape, smallest=1)
        self.network = resnet18(num_classes=classes)
        if channels != 3:
            self.network.conv1 = nn.Conv2d(channels, 64, kernel_size=7, stride=2, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)


def unwrapped(model: nn.Module) -> nn.Module:
    """torchvision's own module inside a ResNet18; any other model as it is."""
    return model.network if type(model) is ResNet18 else model
