"""The default backbone, and where a backbone has seen a dataset's test photos before."""

from pathlib import PurePath

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"

_IMAGENET = {
    "stanford_dogs": "was pretrained on ImageNet, from which Stanford Dogs is cut, so it has seen test photos",
    "cub": "was pretrained on ImageNet, which holds a few of CUB-200-2011's test photos",
}
_DINOV2 = {
    "stanford_dogs": "was pretrained on data that includes ImageNet, from which Stanford Dogs is cut",
    "cub": "was pretrained on web photos that were chosen for their likeness to CUB-200-2011",
    "flowers102": "was pretrained on web photos that were chosen for their likeness to Flowers-102",
}


def overlap(backbone: str, family: str | None) -> str | None:
    """A warning where the backbone's pretraining data overlaps the dataset `family`, such as "stanford_dogs".

    It goes by the name alone. Nearly all of timm's weights were trained or tuned on ImageNet, but only some
    names say so; the others get a "may".
    """
    if backbone in ("pixels", "pooled"):
        return None
    name = PurePath(backbone).name
    if "dinov2" in name:
        fact = _DINOV2.get(family or "")
    elif any(tag in name for tag in ("in1k", "in12k", "in21k", "in22k")):
        fact = _IMAGENET.get(family or "")
    else:
        unsure = "may have been pretrained on ImageNet, which shares photos with this dataset"
        fact = unsure if family in _IMAGENET else None
    return fact and f"{name} {fact}; expect a lower score on photos from elsewhere."
