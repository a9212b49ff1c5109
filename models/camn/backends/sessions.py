"""An onnxruntime session, with camn's settings."""

import functools
import threading
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from camn.backends.devices import CPU, CUDA, Device, onnxruntime, usable_device
from camn.system.cores import usable_cores

_PROVIDERS = {
    "cpu": (CPU, {}),
    "cuda": (
        CUDA,
        {"cudnn_conv_algo_search": "HEURISTIC"},  # the default benchmarks on each new shape
    ),
}

_arena_lock = threading.Lock()


class Session:
    """An inference session for one serialised graph. Thread-safe.

    `external` maps the names of the graph's external data files to their contents. Without it,
    onnxruntime memory-maps the files, and truncating one later would kill the process. With
    `spinning`, threads busy-wait for the next node until the run ends. Sessions with `shared_arena`
    allocate from one process-wide memory arena instead of one each.
    """

    def __init__(
        self,
        graph: bytes,
        device: Device,
        threads: int | None = None,
        external: Mapping[str, bytes] | None = None,
        spinning: bool = False,
        shared_arena: bool = False,
    ) -> None:
        options = onnxruntime().SessionOptions()
        options.log_severity_level = 4  # errors are raised, so they need no log line
        options.enable_mem_pattern = False  # a pattern reserves a block for each input shape
        if shared_arena:
            with _arena_lock:  # a second registration raises
                _register_shared_arena()
            options.add_session_config_entry("session.use_env_allocators", "1")
        options.intra_op_num_threads = threads or usable_cores()
        allow_spinning = "1" if spinning else "0"
        options.add_session_config_entry("session.intra_op.allow_spinning", allow_spinning)
        # Stop spinning after a run, or these threads would starve the model's next session.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if external:
            contents = list(external.values())
            options.add_external_initializers_from_files_in_memory(
                list(external), contents, list(map(len, contents))
            )
        provider, settings = _PROVIDERS[usable_device(device)]
        self._session = onnxruntime().InferenceSession(
            graph, options, providers=[(provider, dict(settings))], enable_fallback=0
        )
        if self.provider != provider:  # onnxruntime can fall back without raising
            raise RuntimeError("the provider did not find its CUDA 13 and cuDNN 9 libraries")

    @property
    def device(self) -> Device:
        """`cpu` or `cuda`."""
        return "cuda" if self.provider == CUDA else "cpu"

    @property
    def provider(self) -> str:
        """The execution provider that onnxruntime actually chose."""
        return str(self._session.get_providers()[0])

    @property
    def input_names(self) -> list[str]:
        """The names of the graph's inputs."""
        return [each.name for each in self._session.get_inputs()]

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Run the graph on arrays of its declared shapes and dtypes; return outputs in order."""
        return list(self._session.run(None, inputs))

    def run_and_release(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Run the graph, then shrink the device's memory arena, which otherwise only grows."""
        options = onnxruntime().RunOptions()
        arena = "gpu:0" if self.device == "cuda" else "cpu:0"
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
        return list(self._session.run(None, inputs, options))

    def run_on_device(self, **inputs: Any) -> list[Any]:
        """Run the graph on OrtValues and return OrtValues. Nothing is copied to the host."""
        binding = self._session.io_binding()
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        for output in self._session.get_outputs():
            binding.bind_output(output.name, self.device)
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()  # the next session uses another CUDA stream
        return list(binding.get_outputs())


@functools.cache
def _register_shared_arena() -> None:
    runtime = onnxruntime()
    kind = runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = runtime.OrtMemoryInfo("Cpu", kind, 0, runtime.OrtMemType.DEFAULT)
    runtime.create_and_register_allocator(memory, runtime.OrtArenaCfg({}))
