"""Synthetic distribution shifts that keep an image's label.

A family takes images (n, 3, size, size) from 0 to 1 and a strength from 0 to 1. Lengths are
fractions of the image, so that a strength means the same at every size. Randomness comes from
torch's global generator, which the caller seeds.

To add a family, write its function in `scene.py`, `light.py` or `camera.py`, and list it in
`FAMILIES` below.
"""

from collections.abc import Callable, Mapping

from torch import Tensor

from monitor.imaging.shifts import camera, light, scene

FAMILIES: Mapping[str, Callable[[Tensor, float], Tensor]] = {
    family.__name__: family
    for family in (
        *(scene.thickness, scene.crowding, scene.warp, scene.rotation),
        *(scene.translation, scene.scale, scene.ghosting, scene.outlines),
        *(scene.background, scene.occlusion),
        *(light.polarity, light.solarize, light.posterize, light.rain),
        *(light.fog, light.shadows, light.autocontrast, light.colour),
        *(light.contrast, light.brightness, light.darkness),
        *(camera.motion, camera.blur, camera.resolution, camera.noise),
        *(camera.dead_pixels, camera.sharpness, camera.compression),
    )
}
"""Every family by name, in the order applied: the scene, then the light, then the camera."""


def apply_shifts(images: Tensor, strengths: Mapping[str, float]) -> Tensor:
    for name, family in FAMILIES.items():
        if name in strengths:
            images = family(images, strengths[name]).clamp(0, 1).contiguous()
    return images
