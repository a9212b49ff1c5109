"""Download one file from the Hugging Face hub."""

from pathlib import Path
from typing import Any


def download(repository: str, filename: str, folder: Path) -> Path:
    """Fetch a file of a repository's main branch into `folder`, with a progress bar on stderr."""
    from huggingface_hub import hf_hub_download  # slow to import, and needed once
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """A bar that shows outside a terminal too: a silent first start looks like a hang."""

        def __init__(self, **options: Any) -> None:
            shown = {"desc": f"Fetching {repository}", "disable": False, "mininterval": 0.5}
            super().__init__(**options | shown)  # type: ignore[no-untyped-call]

    return Path(hf_hub_download(repository, filename, local_dir=folder, tqdm_class=Bar))
