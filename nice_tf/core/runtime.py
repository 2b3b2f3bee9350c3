"""Starting TensorFlow, and the process-wide settings that nice-tf makes."""

import contextlib
import ctypes
import gc
import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ALIGNMENT = 16
"""In floats. TensorFlow slices rows of a multiple of this length without copying them."""

XLA_FLAGS = (
    # Triton pads our layer sizes, which costs a fifth of a GPU step. cuBLAS does not.
    "--xla_gpu_enable_triton_gemm=false",
    # Without this, one seed gives a different model in each run on a GPU.
    "--xla_gpu_deterministic_ops=true",
    # A CPU without 512-bit vectors keeps its own width.
    "--xla_cpu_prefer_vector_width=512",
    # Handing a spline's short sums to YNNPACK costs 40% of a step.
    "--xla_cpu_experimental_ynn_fusion_type=-reduce",
)
_CUDA_DIRECTORY_FLAG = "--xla_gpu_cuda_data_dir"

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


@dataclass
class _ProcessState:
    is_owned: bool = False
    is_malloc_configured: bool = False


_process = _ProcessState()


def configure_process() -> None:
    """Tune the allocator and the garbage collector. Only for a process that nice-tf owns."""
    _process.is_owned = True
    configure_malloc()


def configure_malloc() -> None:
    """Make glibc keep up to 256 MiB of freed memory. New pages cost 40% of a training step."""
    _process.is_malloc_configured = True
    if _GLIBC:
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**28)
        _GLIBC.mallopt(_M_TOP_PAD, 2**26)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**28)


def restore_malloc_settings() -> None:
    """Repeat `configure_malloc`, if it was called. `tf.data` resets it for each generator."""
    if _process.is_malloc_configured:
        configure_malloc()


def trim_heap() -> None:
    """Return freed memory to the system, so that one phase's peak does not add to the next's."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def release_freed_memory() -> None:
    """Collect Python's garbage, and then trim Arrow's memory pool and the heap."""
    import pyarrow as pa

    gc.collect()
    pa.default_memory_pool().release_unused()
    trim_heap()


@contextlib.contextmanager
def skip_collecting_existing_objects() -> Iterator[None]:
    """Keep the garbage collector off TensorFlow's millions of objects, inside the block only."""
    if gc.get_freeze_count():  # The program manages its own frozen set.
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _find_cuda_compiler_directory() -> Path | None:
    """Return the directory of `ptxas` and libdevice in the wheel that TensorFlow requires."""
    try:
        wheel = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12")
    except importlib.metadata.PackageNotFoundError:
        return None
    return Path(str(wheel.locate_file("nvidia/cuda_nvcc")))


def _build_xla_flags(user_flags: str | None) -> str:
    """XLA would prefer a system CUDA toolkit, which may be of another release than the wheels."""
    flags = " ".join(XLA_FLAGS) if user_flags is None else user_flags
    names_file = flags.strip()[:1] not in ("", "-")  # XLA then reads its flags from that file.
    directory = _find_cuda_compiler_directory()
    if directory is None or names_file or _CUDA_DIRECTORY_FLAG in flags:
        return flags
    return f'{flags} {_CUDA_DIRECTORY_FLAG}="{directory}"'


@contextlib.contextmanager
def override_xla_flags() -> Iterator[None]:
    """Make XLA read our flags, or else the user's own. The block may start devices.

    XLA reads them once, by its first compilation. They do not stay in the environment, because
    another XLA, such as JAX's, aborts on a flag that it does not know.
    """
    import tensorflow as tf

    user_flags = os.environ.get("XLA_FLAGS")
    os.environ["XLA_FLAGS"] = _build_xla_flags(user_flags)
    try:
        yield
        tf.function(tf.negative, jit_compile=True, autograph=False)(tf.ones(1))
    finally:
        os.environ.pop("XLA_FLAGS", None)
        if user_flags is not None:
            os.environ["XLA_FLAGS"] = user_flags


@contextlib.contextmanager
def allow_tensor_float_32() -> Iterator[None]:
    """Let a GPU multiply float32 matrices in TF32 inside the block."""
    import tensorflow as tf

    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(True)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def _import_tensorflow_quietly() -> None:
    # Some lines are written to the descriptor before the log level is read.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), 2)
            import tensorflow as tf

            tf.config.list_physical_devices()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    from absl import logging

    logging.set_verbosity(logging.ERROR)
    tf.get_logger().setLevel("ERROR")


def initialize_tensorflow() -> None:
    """Import TensorFlow without its log noise. A program that imported it keeps its settings."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    if _process.is_owned:
        gc.disable()  # The import creates millions of objects and no garbage.
    _import_tensorflow_quietly()
    if _process.is_owned:
        gc.freeze()
        gc.enable()


def disable_tensor_float_32() -> None:
    """Make a GPU multiply in float32. TF32 moves a decoded pixel by about one gray level."""
    import tensorflow as tf

    if tf.config.list_physical_devices("GPU"):
        tf.config.experimental.enable_tensor_float_32_execution(False)


def has_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def has_fast_bfloat16() -> bool:
    """Return whether the device multiplies bfloat16 matrices in hardware."""
    import tensorflow as tf

    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)
    with contextlib.suppress(OSError):
        uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
        return uses_onednn and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return False
