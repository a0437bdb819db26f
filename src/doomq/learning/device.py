"""Which device learns, and in what precision."""

import contextlib
from collections.abc import Iterator

import torch

from doomq.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device 'cuda' was asked for, but torch finds no GPU; use cpu or auto")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def device_name_of(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Without instructions for it, bf16 is several times slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextlib.contextmanager
def repeatable(threads: int) -> Iterator[None]:
    """Set torch up for a run, and put the caller's settings back afterwards."""
    before = torch.get_num_threads(), torch.backends.cudnn.deterministic
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    # Adam's moments for idle units decay into denormal numbers, which CPUs handle very slowly.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before[0])
        torch.backends.cudnn.deterministic = before[1]
