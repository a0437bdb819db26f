"""Which device learns, and in what precision."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from doomq.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device 'cuda' was asked for, but torch finds no GPU; use cpu or auto")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def device_name_of(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def send(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    tensor = torch.as_tensor(array)
    if tensor.is_cpu and device.type == "cuda":
        tensor = tensor.pin_memory()  # a copy from ordinary memory may wait for the GPU's queue
    return tensor.to(device, non_blocking=True)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Without instructions for it, bf16 is several times slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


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
def repeatable(threads: int) -> Iterator[None]:
    """Set torch up for a run, and put the caller's settings back afterwards."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = torch.get_num_threads(), torch.backends.cudnn.deterministic, products.fp32_precision
    if torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported():
        # MKL leaves AMD's AVX-512 idle. This hands products to oneDNN, which without AMX still makes them in fp32.
        products.fp32_precision = "bf16"
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    # Adam's moments for idle units decay into denormal numbers, which CPUs handle very slowly.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before[0])
        torch.backends.cudnn.deterministic, products.fp32_precision = before[1:]
