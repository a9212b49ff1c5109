"""onnxruntime sessions on a device that was really checked."""

import logging
import os
from pathlib import Path
from typing import Any, Literal, cast, get_args

from numpy.typing import NDArray

from camn.errors import InputError, UnavailableError

Device = Literal["auto", "cpu", "cuda"]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

_log = logging.getLogger(__name__)


def resolve_device(device: Device | None) -> Device:
    """Return `device`, else `CAMN_DEVICE`, else `auto`."""
    chosen = device or os.environ.get("CAMN_DEVICE") or "auto"
    if chosen not in get_args(Device):
        raise InputError(f"The device is {chosen!r}. Expected auto, cpu or cuda.")
    return cast(Device, chosen)


class Session:
    """One graph. `run` may be called from several threads at once."""

    def __init__(self, path: Path, device: Device) -> None:
        runtime = _onnxruntime()
        if device == "cuda" or (device == "auto" and CUDA in runtime.get_available_providers()):
            try:
                self._session = _open_on_cuda(runtime, path)
                return
            except Exception as error:  # onnxruntime's errors share no base but Exception
                if device == "cuda":
                    raise UnavailableError(
                        f"The device is cuda, but CUDA is not usable: {error}. Install the `gpu` "
                        "extra in place of `cpu`, with an NVIDIA driver for CUDA 13, "
                        "or set CAMN_DEVICE=cpu.",
                        "cuda_unavailable",
                    ) from error
                _log.warning("CUDA is not usable, so the CPU is used: %s", error)
        self._session = _open(runtime, path, CPU)

    @property
    def device(self) -> Device:
        return "cuda" if self.provider == CUDA else "cpu"

    @property
    def provider(self) -> str:
        return str(self._session.get_providers()[0])

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        return list(self._session.run(None, inputs))


def _onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, at import
    try:
        import onnxruntime
    except ImportError as error:
        raise UnavailableError(
            "onnxruntime is not installed. Install camn with the extra `cpu` or `gpu`: "
            "pip install '.[cpu]' in its checkout.",
            "missing_extra",
        ) from error
    return onnxruntime


def _open_on_cuda(runtime: Any, path: Path) -> Any:
    if CUDA not in runtime.get_available_providers():
        raise RuntimeError("this build of onnxruntime has no CUDA provider")
    runtime.preload_dlls()
    session = _open(runtime, path, CUDA)
    if session.get_providers()[0] != CUDA:  # it can fall back without raising
        raise RuntimeError("the CUDA provider did not load")
    return session


def _open(runtime: Any, path: Path, provider: str) -> Any:
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    # A model has three sessions, and each one's spinning threads would starve the next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return runtime.InferenceSession(path, options, providers=[provider], enable_fallback=0)
