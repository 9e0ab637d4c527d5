"""The witness: a second model, made to survive shifts that the classifier does not.

Either kind takes images (n, 3, size, size) from 0 to 1 and gives features of unit length.
"""

from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional

from monitor.imaging.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from monitor.models.device import for_inference

ENCODER = "vit_small_patch14_dinov2.lvd142m"
LOCAL_WIDTH = 128
REGION_BLOCKS = (5, 8, 11)


class WitnessSpec(BaseModel):
    """Which kind of witness a bundle has, and its input size."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["local", "pretrained"]
    size: int = Field(ge=16, le=1024)
    region_blocks: tuple[int, ...] = ()
    """The encoder's blocks that its regional features are read from. With none, it has none."""

    def __str__(self) -> str:
        if self.kind == "local":
            return f"a small CNN at {self.size} px, trained locally"
        return f"the pretrained encoder {ENCODER} at {self.size} px"


class Witness(nn.Module):
    """The witness network: a small CNN trained locally, or a pretrained encoder."""

    def __init__(self, spec: WitnessSpec) -> None:
        super().__init__()
        self.spec = spec
        self.body = _SmallNet(spec.size) if spec.kind == "local" else _Encoder(spec)

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.body(self.resize(images)).float())

    @property
    def trunk(self) -> nn.Module:
        return self.body

    def resize(self, images: Tensor) -> Tensor:
        size = self.spec.size
        if images.shape[-1] == size:
            return images
        return functional.interpolate(
            images, size, mode="bilinear", antialias=images.shape[-1] > size
        )

    def ready_on(self, device: torch.device) -> "Witness":
        return for_inference(self, device)


class _SmallNet(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in ((3, 32), (32, 64), (64, 128), (128, 128)):
            layers += [
                nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
                nn.BatchNorm2d(outputs),
            ]
            layers += [nn.MaxPool2d(2), nn.ReLU()] if inputs < 128 else [nn.ReLU()]
        self.layers = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(128 * (size // 8) ** 2, LOCAL_WIDTH)
        )

    def forward(self, images: Tensor) -> Tensor:
        # Standardising each image takes brightness, tint and contrast out before they can matter.
        centred = images - images.mean((2, 3), keepdim=True)
        scaled = centred / (centred.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.01)
        features: Tensor = self.layers(scaled)
        return features


class _Encoder(nn.Module):
    """DINOv2's class token, and beside it the patches of four regions around the centre.

    The class token says what an image shows. Fine defects, strokes and symbols are clearer in the
    patches of earlier blocks, which the same pass computes anyway.
    """

    regions: Tensor

    def __init__(self, spec: WitnessSpec) -> None:
        # Importing timm takes seconds, which a local witness need not pay.
        import timm

        super().__init__()
        self.transformer = timm.create_model(ENCODER, num_classes=0, img_size=spec.size)
        self._blocks = spec.region_blocks
        patches = torch.eye((spec.size // 14) ** 2).unflatten(1, (spec.size // 14, -1))
        middle_four = functional.adaptive_avg_pool2d(patches, 4)[:, 1:3, 1:3]
        self.register_buffer("regions", middle_four.flatten(1).T.contiguous(), persistent=False)

    def load_published(self, weights: dict[str, Tensor]) -> None:
        """Fits the published position embeddings to our size."""
        from timm.models.vision_transformer import checkpoint_filter_fn

        self.transformer.load_state_dict(checkpoint_filter_fn(weights, self.transformer))  # type: ignore[arg-type]

    def forward(self, images: Tensor) -> Tensor:
        mean, std = images.new_tensor([IMAGENET_MEAN, IMAGENET_STD]).view(2, 3, 1, 1)
        transformer: Any = self.transformer
        tokens = transformer._pos_embed(transformer.patch_embed((images - mean) / std))
        regions = []
        for number, block in enumerate(transformer.blocks):
            tokens = block(tokens)
            if number in self._blocks:
                regions.append(self.regions @ transformer.norm(tokens[:, 1:]))
        parts = [transformer.norm(tokens[:, :1])]
        if regions:
            parts.append(torch.stack(regions).mean(0))
        return functional.normalize(torch.cat(parts, 1), dim=2).flatten(1)


def pretrained_witness(size: int, weights: dict[str, Tensor]) -> Witness:
    witness = Witness(WitnessSpec(kind="pretrained", size=size, region_blocks=REGION_BLOCKS))
    assert isinstance(witness.body, _Encoder)
    witness.body.load_published(weights)
    return witness.eval()
