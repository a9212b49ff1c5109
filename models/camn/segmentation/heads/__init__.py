"""The kinds of head. A manifest's `head` names one of them."""

from collections.abc import Callable, Mapping

from camn.backends.protocol import Backend
from camn.segmentation.heads.episodic import EpisodicHead
from camn.segmentation.heads.protocol import Head
from camn.segmentation.heads.taught import TaughtHead
from camn.store.manifest import Manifest

HEADS: dict[str, Callable[[Manifest, Mapping[str, bytes], Backend], Head]] = {
    "episodic": EpisodicHead,
    "taught": TaughtHead.load,
}
"""Head factories. Each takes the manifest, the files' contents by name, and the back end."""
