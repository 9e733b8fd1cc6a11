"""The networks that are timed, with the data set of each."""

from itertools import pairwise

from torch import nn

from fedqv.models import CNN, MLP, McMahanCNN, ResNet18


def vgg() -> nn.Module:
    """VGG-11's layers for 32×32 images, with biases and GroupNorm."""
    layers, inputs = [], 3
    for stage in (64,), (128,), (256, 256), (512, 512), (512, 512):
        for outputs in stage:
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.ReLU()]
            inputs = outputs
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(inputs, 10))


def depthwise() -> nn.Module:
    """MobileNetV2, whose grouped convolutions and ReLU6 have no kernel in the traced engine."""
    from torchvision.models import mobilenet_v2

    return mobilenet_v2(num_classes=10)


def two_convolutions(widths: tuple[int, int], *dense: int) -> nn.Module:
    """5×5 convolutions with max-pooling, for 28×28 images: LeNet, and ByzFL's CNN."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((1, *widths)):
        layers += [nn.Conv2d(inputs, outputs, 5), nn.ReLU(), nn.MaxPool2d(2)]
    layers.append(nn.Flatten())
    for inputs, outputs in pairwise((16 * widths[1], *dense)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(dense[-1], 10))


def bucketing_cnn() -> nn.Module:
    """The network of Karimireddy, He and Jaggi, ICLR 2022."""
    convolutions = nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.MaxPool2d(2), nn.Dropout2d(0.25)
    head = nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Dropout(), nn.Linear(128, 10)
    return nn.Sequential(*convolutions, *head)


def cifar_resnet(width: int = 32) -> nn.Module:
    """ResNet18 with a 3×3 stem, as backdoor papers train it."""
    from torchvision.models.resnet import BasicBlock

    layers, inputs = [nn.Conv2d(3, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()], width
    for outputs in width, 2 * width, 4 * width, 8 * width:
        shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))
        first = BasicBlock(width, width) if inputs == outputs else BasicBlock(inputs, outputs, 2, shortcut)
        layers += [first, BasicBlock(outputs, outputs)]
        inputs = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 10))


# For each: how it is made, its data set, and the party's samples and epochs.
NETWORKS = {
    "cnn": (CNN, "mnist", 600, 5),
    "mlp": (lambda: MLP((1, 28, 28), 10), "mnist", 600, 5),
    "mcmahan-cnn": (McMahanCNN, "mnist", 600, 1),
    "resnet18": (ResNet18, "cifar10", 500, 1),
    "vgg": (vgg, "cifar10", 200, 1),
    "mobilenet": (depthwise, "cifar10", 200, 1),
}
