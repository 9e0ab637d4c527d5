"""Models as users write them, for the digits of the demo."""

import torch
from torch import nn

SIZE = 20


class Plain(nn.Module):
    """Grey input, and a `view` that channels-last would break."""

    def __init__(self, classes=10):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 16, 5, stride=2), nn.BatchNorm2d(16)
        self.hidden, self.drop = nn.Linear(16 * 8 * 8, 48), nn.Dropout(0.1)
        self.fc = nn.Linear(48, classes)

    def forward(self, images):
        maps = self.norm(self.conv(images)).relu()
        return self.fc(self.drop(self.hidden(maps.view(images.size(0), -1)).relu()))


class Branching(Plain):
    """Its path depends on the data, which no exporter follows."""

    def forward(self, images):
        return super().forward(images if images.max() < 100 else images / 255)


class Doubled(Plain):
    def forward(self, images):
        return 2 * super().forward(images)


class ChannelsLast(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        return self.model(images.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format))
