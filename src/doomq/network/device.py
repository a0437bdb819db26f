"""Which device learns, and in what precision."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from doomq.errors import InputError

_GLOBAL_STATE = threading.RLock()  # torch's generator and settings are shared by every run in this process
_runs = 0
_restore_settings = contextlib.ExitStack()


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device 'cuda' was asked for, but torch finds no GPU; use cpu or auto")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def device_name_of(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def staged(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Ready to be copied to the device. A copy from ordinary memory may wait for a GPU's queue."""
    tensor = torch.as_tensor(array)
    return tensor.pin_memory() if tensor.is_cpu and device.type == "cuda" else tensor


def send(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    return staged(array, device).to(device, non_blocking=True)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Without instructions for it, bf16 is several times slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextlib.contextmanager
def products_in_tf32(allowed: bool) -> Iterator[None]:
    """Whether a GPU may round the factors of fp32 products and convolutions to 11 bits, for its tensor cores."""
    products, convolutions = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = products.fp32_precision, convolutions.fp32_precision
    products.fp32_precision = convolutions.fp32_precision = "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        products.fp32_precision, convolutions.fp32_precision = before


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from the global generators as this seed says, and leave the caller's random numbers alone."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with _GLOBAL_STATE, torch.random.fork_rng(gpus):
        for generator in [torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)]:
            generator.manual_seed(seed)
        numpys, pythons = np.random.get_state(), random.getstate()
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpys)
            random.setstate(pythons)


@contextlib.contextmanager
def repeatable(threads: int) -> Iterator[None]:
    """Set torch up for a run, whatever the caller has set, and put the caller's settings back after the last run."""
    global _runs
    threads_before = torch.get_num_threads()
    with _GLOBAL_STATE:
        if not _runs:
            _restore_settings.enter_context(_process_settings())
        _runs += 1
    torch.set_num_threads(threads)
    # Adam's moments for idle units decay into denormal numbers, which CPUs handle very slowly.
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads_before)
        with _GLOBAL_STATE:
            _runs -= 1
            if not _runs:
                _restore_settings.close()


@contextlib.contextmanager
def _process_settings() -> Iterator[None]:
    backends: Any = torch.backends
    mkldnn, cuda, cudnn, cpu = backends.mkldnn, backends.cuda, backends.cudnn, torch.cpu.get_capabilities()
    with contextlib.ExitStack() as restoring:
        for owner, name, value in [
            # MKL leaves AMD's AVX-512 idle. "bf16" hands products to oneDNN, which without AMX makes them in fp32.
            (mkldnn.matmul, "fp32_precision", "bf16" if cpu.get("avx512_bf16") and not cpu.get("amx_tile") else "ieee"),
            *((own, "fp32_precision", "ieee") for own in (mkldnn.conv, mkldnn.rnn, cuda.matmul, cudnn.conv, cudnn.rnn)),
            (cudnn, "deterministic", True),
            (cudnn, "benchmark", False),  # it picks each convolution's method by a timing
        ]:
            restoring.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        restoring.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield
