"""Settings, read from CAMN_* environment variables when a command starts."""

from pathlib import Path

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from camn.errors import InputError
from camn.files import resolve_home
from camn.images.decoding import MAX_MEGAPIXELS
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
    result_ttl_s: float = Field(default=3600, gt=0)
    result_store_mb: float = Field(default=128, gt=0)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return resolve_home(home)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (
            f"CAMN_{str(fault['loc'][0]).upper()} is {fault['input']!r}: {fault['msg']}."
            for fault in error.errors()
        )
        raise InputError(" ".join(faults), "invalid_setting") from error
