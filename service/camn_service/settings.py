"""Settings, read from CAMN_* environment variables when a command starts."""

from pathlib import Path

from PIL import Image
from pydantic import Field, ValidationError, field_validator
from pydantic_core import ErrorDetails, PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from camn.errors import InputError
from camn.files import resolve_home
from camn.images.decoding import MAX_MEGAPIXELS
from camn.images.masks import MAX_HOLE_MEGAPIXELS
from camn.runtime.sessions import Device


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CAMN_", env_ignore_empty=True, allow_inf_nan=False
    )

    home: Path = Field(default_factory=resolve_home)
    device: Device = "auto"
    default_model: str = "siftflow"
    max_upload_mb: float = Field(default=100, gt=0)
    max_megapixels: float = Field(default=MAX_MEGAPIXELS, gt=0)
    max_hole_megapixels: float = Field(default=MAX_HOLE_MEGAPIXELS, gt=0)
    redis_url: str | None = Field(default=None, repr=False)
    result_ttl_s: float = Field(default=3600, gt=0)
    result_store_mb: float = Field(default=128, gt=0)

    def apply_pixel_limit(self) -> None:
        """Pillow has a limit of its own for the whole process, below ours by default."""
        Image.MAX_IMAGE_PIXELS = round(self.max_megapixels * 1e6)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return resolve_home(home)

    @field_validator("redis_url")
    @classmethod
    def _usable(cls, url: str | None) -> str | None:
        if url is not None:
            from redis import ConnectionPool

            try:
                ConnectionPool.from_url(url).make_connection()  # it does not connect
            except Exception:  # its messages may quote a part of the password
                raise PydanticCustomError(
                    "redis_url", "Expected redis://HOST:PORT/DB, rediss://... or unix://PATH"
                ) from None
        return url


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = " ".join(_describe(fault) for fault in error.errors())
        raise InputError(faults, "invalid_setting") from None


def _describe(fault: ErrorDetails) -> str:
    name = str(fault["loc"][0])
    value = "not valid" if name == "redis_url" else repr(fault["input"])  # it may hold a password
    return f"CAMN_{name.upper()} is {value}: {fault['msg']}."
