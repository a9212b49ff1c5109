"""onnxruntime sessions on a device that was really checked."""

import ctypes
import functools
import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, cast, get_args

from numpy.typing import NDArray

from camn.errors import InputError, UnavailableError
from camn.system.cores import usable_cores

Device = Literal["auto", "cpu", "cuda"]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
CUDA_ASKED = "CAMN_DEVICE is cuda, but "

_CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # the default times every algorithm on each new shape
    "arena_extend_strategy": "kSameAsRequested",  # the shapes are few; the default doubles
}
_LEAST_DRIVER = 13000
_REINSTALL = "Uninstall onnxruntime and onnxruntime-gpu, then install camn's `gpu` extra"
_GET_DRIVER = (
    "Install an NVIDIA driver for CUDA 13 (580 or later), and give a container the GPU "
    "(docker-compose.gpu.yml does)"
)

_log = logging.getLogger(__name__)


def resolve_device(device: Device | None) -> Device:
    """Return `device`, else `CAMN_DEVICE`, else `auto`."""
    chosen = device or os.environ.get("CAMN_DEVICE") or "auto"
    if chosen not in get_args(Device):
        raise InputError(f"The device is {chosen!r}. Expected auto, cpu or cuda.")
    return cast(Device, chosen)


def usable_device(device: Device) -> Literal["cpu", "cuda"]:
    """Settle `auto`, and refuse a `cuda` that cannot work. The CPU wheel means the CPU."""
    if device == "cpu" or (device == "auto" and not has_cuda_build()):
        return "cpu"
    if fault := cuda_fault():
        give_up_cuda(device, fault)
        return "cpu"
    return "cuda"


def give_up_cuda(device: Device, fault: str, cause: Exception | None = None) -> None:
    """Raise for `cuda`. For `auto`, warn once for each cause."""
    if device == "cuda":
        raise UnavailableError(
            f"{CUDA_ASKED}CUDA is not usable: {fault}, or set CAMN_DEVICE=cpu.",
            "cuda_unavailable",
        ) from cause
    _warn_once(f"CUDA is not usable, so the CPU is used: {fault}, or set CAMN_DEVICE=cpu.")


def fault_of(error: BaseException) -> str:
    """The cause and the fix for an error of the CUDA provider, less its C++ signatures."""
    failure = re.search(r"CU[A-Z]+ failure \d+: [^;]*", str(error))
    cause = failure[0] if failure else str(error)
    return f"{cause.strip().rstrip('.')}. Check the GPU's free memory. {_REINSTALL}"


def has_cuda_build() -> bool:
    """This describes the wheel, not the machine."""
    return CUDA in onnxruntime().get_available_providers()


@functools.cache
def cuda_fault() -> str | None:
    """The cause and the fix, or None. onnxruntime only prints its causes, so ask the driver."""
    if not has_cuda_build():
        return f"this build of onnxruntime is for the CPU alone. {_REINSTALL}"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        return f"there is no NVIDIA driver ({error}). {_GET_DRIVER}"
    if status := driver.cuInit(0):
        return (
            f"the NVIDIA driver finds no GPU (cuInit gave {status}). Check nvidia-smi and "
            f"CUDA_VISIBLE_DEVICES. {_GET_DRIVER}"
        )
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if version.value < _LEAST_DRIVER:
        return f"the NVIDIA driver is for CUDA {version.value // 1000}. {_GET_DRIVER}"
    onnxruntime().preload_dlls()
    return None


class Session:
    """One graph. `run` may be called from several threads at once.

    `external` gives the contents of the files that the graph's tensors point into. onnxruntime
    would map them, and a file that is cut short later would then kill the process. `spinning`
    threads wait busily for the next node, until the run ends.
    """

    def __init__(
        self,
        path: Path | bytes,
        device: Device,
        threads: int | None = None,
        external: Mapping[str, bytes] | None = None,
        spinning: bool = False,
    ) -> None:
        options = onnxruntime().SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        options.intra_op_num_threads = threads or usable_cores()
        # A model has three sessions, and each one's spinning threads would starve the next.
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spinning)))
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if external:
            contents = list(external.values())
            options.add_external_initializers_from_files_in_memory(
                list(external), contents, list(map(len, contents))
            )
        if usable_device(device) == "cuda":
            try:
                self._session = _open(path, options, CUDA, _CUDA_OPTIONS)
                return
            except Exception as error:  # onnxruntime's errors share no base but Exception
                give_up_cuda(device, fault_of(error), error)
        self._session = _open(path, options, CPU, {})

    @property
    def device(self) -> Device:
        return "cuda" if self.provider == CUDA else "cpu"

    @property
    def provider(self) -> str:
        return str(self._session.get_providers()[0])

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        return list(self._session.run(None, inputs))

    def run_and_release(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Then free what the run added to the CPU's arena, which otherwise only grows.

        Two threads over all of a model's grids leave 100 MB in it instead of 450.
        """
        options = onnxruntime().RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        return list(self._session.run(None, inputs, options))

    def to_device(self, array: NDArray[Any]) -> Any:
        """Return an OrtValue in this session's memory."""
        return onnxruntime().OrtValue.ortvalue_from_numpy(array, self.device)

    def run_on_device(self, **inputs: Any) -> list[Any]:
        """From OrtValues to OrtValues. Nothing is copied to the host."""
        binding = self._session.io_binding()
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        for output in self._session.get_outputs():
            binding.bind_output(output.name, self.device)
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()  # the next session has another stream
        return list(binding.get_outputs())


def onnxruntime() -> Any:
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


@functools.cache
def _warn_once(message: str) -> None:
    _log.warning("%s", message)


def _open(graph: Path | bytes, options: Any, provider: str, settings: Mapping[str, str]) -> Any:
    session = onnxruntime().InferenceSession(
        graph, options, providers=[(provider, dict(settings))], enable_fallback=0
    )
    if session.get_providers()[0] != provider:  # it can fall back without raising
        raise RuntimeError("the provider did not find its CUDA 13 and cuDNN 9 libraries")
    return session
