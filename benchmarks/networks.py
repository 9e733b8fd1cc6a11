"""The networks that are timed, with the data set of each."""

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


# For each: how it is made, its data set, and the party's samples and epochs.
NETWORKS = {
    "cnn": (CNN, "mnist", 600, 5),
    "mlp": (lambda: MLP((1, 28, 28), 10), "mnist", 600, 5),
    "mcmahan-cnn": (McMahanCNN, "mnist", 600, 1),
    "resnet18": (ResNet18, "cifar10", 500, 1),
    "vgg": (vgg, "cifar10", 200, 1),
    "mobilenet": (depthwise, "cifar10", 200, 1),
}
