"""The CIFAR forms of ResNet and DenseNet, which neither torchvision nor timm has."""

import torch
from torch import Tensor, nn

NATIVE_SIZE = 32
STEM_WIDTH, GROWTH, DENSE_LAYERS, STAGES = 16, 12, 12, 3
DENSENET_WIDTH = STEM_WIDTH + STAGES * DENSE_LAYERS * GROWTH
RESNET_WIDTH = STEM_WIDTH * 2 ** (STAGES - 1)


def cifar_resnet(depth: int, size: int) -> nn.Module:
    """Build the ResNet of He et al. 2016, section 4.2, with projection shortcuts."""
    from torchvision.models.resnet import BasicBlock

    layers, width = [*_stem(size), nn.BatchNorm2d(STEM_WIDTH), nn.ReLU()], STEM_WIDTH
    for stage in range(STAGES):
        blocks = (depth - 2) // (2 * STAGES)
        if stage:
            shortcut = nn.Sequential(
                nn.Conv2d(width, 2 * width, 1, stride=2, bias=False), nn.BatchNorm2d(2 * width)
            )
            layers.append(BasicBlock(width, 2 * width, stride=2, downsample=shortcut))
            width, blocks = 2 * width, blocks - 1
        layers += [BasicBlock(width, width) for _ in range(blocks)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def densenet40(size: int) -> nn.Module:
    """Build DenseNet-40 (Huang et al. 2017): growth rate 12, no bottlenecks or compression."""
    layers, width = _stem(size), STEM_WIDTH
    for stage in range(STAGES):
        if stage:
            layers += [_preactivated(width, width, 1), nn.AvgPool2d(2)]
        for _ in range(DENSE_LAYERS):
            layers.append(_DenseLayer(width))
            width += GROWTH
    return nn.Sequential(
        *layers, nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )


class _DenseLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.grow = _preactivated(width, GROWTH, 3)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.grow(features)], 1)


def _preactivated(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm2d(inputs),
        nn.ReLU(inplace=True),
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
    )


def _stem(size: int) -> list[nn.Module]:
    """Return the first convolution. It strides over a large image, to cost about as at 32 px."""
    stride = max(1, size // NATIVE_SIZE)
    return [nn.Conv2d(3, STEM_WIDTH, 2 * stride + 1, stride, padding=stride, bias=False)]
