"""Labelled pictures on disk: the plain layout, PASCAL VOC's, and CVAT's mask export."""

from camn.datasets.dataset import Dataset, Sample

__all__ = ["Dataset", "Sample"]
