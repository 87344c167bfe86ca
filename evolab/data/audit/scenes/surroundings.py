"""Many images in one setting: a scene of their own, such as a video's, or a backdrop for different objects."""

import numpy as np

from evolab.data.audit.links import classmates, components, rows_sharing, without_uniform_classes
from evolab.data.audit.scenes.backdrops import backdrop_links
from evolab.data.audit.scenes.descriptors import Pictures
from evolab.data.audit.scenes.objects import object_links
from evolab.data.audit.scenes.rivals import CLASS_SHARE, CLUSTER_ROWS, DATASET_SHARE, SERIES_RICHNESS
from evolab.data.rows import Samples

MANY_SCENES = 5  # a dataset with this many small settings is made of clips
MAJORITY = 2 / 3  # a setting with this share of one label gives that label away


def setting_links(
    images: Samples, pictures: Pictures, labels: np.ndarray, neighbours: np.ndarray, alike: np.ndarray, tied: np.ndarray
) -> np.ndarray:
    """(P, 2) further links, given the pairs that are `alike` and those of them that are already `tied`."""
    count = len(labels)
    ids = components([alike, backdrop_links(pictures.greys, neighbours)], count)
    groups, same, clusters = components([tied], count), classmates(ids, labels), components([alike], count)
    settings = [np.array(rows) for rows in rows_sharing(ids) if len(rows) >= CLUSTER_ROWS]
    fills_class = same > CLASS_SHARE * np.bincount(labels)[labels]
    small = [
        len(rows) <= DATASET_SHARE * count
        and fills_class[rows].mean() < 0.5
        and np.median(pictures.richness[rows]) >= SERIES_RICHNESS
        and np.bincount(clusters[rows]).max() >= CLUSTER_ROWS
        for rows in settings
    ]
    scenes, objects = [tied[:0]], [tied[:0]]
    for rows, is_small in zip(settings, small, strict=True):
        if not np.ptp(groups[rows]):
            continue
        if is_small and (sum(small) >= MANY_SCENES or same[rows].max() >= MAJORITY * len(rows)):
            scenes.append(alike[ids[alike[:, 0]] == ids[rows[0]]])
        else:
            objects.append(object_links(images, pictures.greys, rows))
    return np.concatenate([*scenes, without_uniform_classes(np.concatenate(objects), labels)])
