"""Backbone weights, checked by SHA-256: fetched once from the Hugging Face hub, or the user's."""

import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from camn.errors import UnavailableError
from camn.system.files import sha256_of

_PART = r"[A-Za-z0-9][\w.-]*"


class HubFile(BaseModel):
    """One file on a hub repository's main branch. The hash, not a revision, pins it."""

    model_config = ConfigDict(frozen=True)

    repository: str = Field(pattern=f"^{_PART}/{_PART}$")
    filename: str = Field(pattern=f"^{_PART}$")
    sha256: str
    license: str

    @property
    def name(self) -> str:
        return self.repository

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/main/{self.filename}"

    def path(self, home: Path) -> Path:
        return home / "downloads" / self.repository.replace("/", "--") / self.filename

    def fetch(self, home: Path) -> Path:
        """Return the verified local copy, and download it first if there is none."""
        path = self.path(home)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(".lock")):
                if not path.exists():
                    self._download(path)
        self._verify(path, str(path), f"Delete it to fetch it again, or replace it with {self.url}")
        return path

    def _download(self, path: Path) -> None:
        staging = path.with_name(".partial")
        by_hand = f"Download {self.url} on any machine, save it as {path} and try again."
        shutil.rmtree(staging, ignore_errors=True)  # what a killed download left
        try:
            try:
                fetched = _hub_download(self.repository, self.filename, staging)
            except Exception as error:  # the client raises its own, httpx's and the system's
                raise UnavailableError(
                    f"Could not fetch the backbone {self.repository} from the Hugging Face hub "
                    f"({type(error).__name__}). {by_hand}",
                    "backbone_unavailable",
                ) from error
            self._verify(fetched, f"The download of {self.repository}", by_hand)
            fetched.replace(path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _verify(self, path: Path, subject: str, fix: str) -> None:
        found = sha256_of(path)
        if found != self.sha256:
            raise UnavailableError(
                f"{subject} has SHA-256 {found}, expected {self.sha256}. {fix}", "backbone_damaged"
            )


class OwnFile(BaseModel):
    """Weights that no hub has: a user's file, or a fine-tuned backbone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    def path(self, home: Path) -> Path:
        return home / "downloads" / "own" / f"{self.sha256}.safetensors"

    def fetch(self, home: Path) -> Path:
        path = self.path(home)
        if not path.is_file() or sha256_of(path) != self.sha256:
            raise UnavailableError(
                f"The {self.name} weights {path} are missing or damaged. Copy them from the "
                "CAMN_HOME that trained the model, or run the same `camn train --weights` again.",
                "backbone_unavailable",
            )
        return path


def _hub_download(repository: str, filename: str, folder: Path) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and needed once
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """The hub's bar hides outside a terminal, and a silent first start looks like a hang."""

        def __init__(self, **options: Any) -> None:
            shown = {"desc": f"Fetching {repository}", "disable": False, "mininterval": 0.5}
            super().__init__(**options | shown)  # type: ignore[no-untyped-call]

    return Path(hf_hub_download(repository, filename, local_dir=folder, tqdm_class=Bar))
