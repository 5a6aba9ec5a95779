"""Choosing the device and precision, and arranging a network to run fast on them."""

import ctypes
import platform
from typing import Any

import torch
from lightning_fabric import Fabric
from torch import nn

from spilift.errors import SpiliftError
from spilift.networks.fast_layers import use_fast_layers
from spilift.training.distributed import launch

PRECISIONS: dict[str, Any] = {"float32": "32-true", "bfloat16": "bf16-mixed", "float16": "16-mixed"}


def choose_device(asked: str = "auto") -> str:
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    available = [name for name, present in found.items() if present] + ["cpu"]
    if asked not in ("auto", *available):
        raise SpiliftError(f"There is no '{asked}' device here. Use: {', '.join(available)}.")
    return available[0] if asked == "auto" else asked


def fastest_precision(device: str) -> str:
    """bfloat16 only where the hardware computes it; emulated, it is slower than float32."""
    if device == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    features = torch.cpu.get_capabilities() if device == "cpu" else {}
    return "bfloat16" if features.get("avx512_bf16") or features.get("amx_bf16") else "float32"


def make_fabric(device: str = "auto", precision: str = "auto") -> tuple[Fabric, dict[str, Any]]:
    """The Fabric, and a description of it for the model's card."""
    device = choose_device(device)
    precision = fastest_precision(device) if precision == "auto" else precision
    if precision not in PRECISIONS:
        raise SpiliftError(f"Unknown precision '{precision}'. Use: {', '.join(PRECISIONS)}.")
    torch.backends.cudnn.deterministic = True
    fabric = launch(device, PRECISIONS[precision])
    cores = {"threads": torch.get_num_threads(), "processes": fabric.world_size}
    return fabric, {"device": device, "precision": precision} | cores


def tune(network: nn.Module, device: torch.device, stand_ins: bool) -> None:
    """Changes speed only. `stand_ins` allows layers that hold their weights in another shape."""
    if device.type == "mps":
        keep_batch_norms_contiguous(network)
    else:
        network.to(memory_format=torch.channels_last)
    if device.type == "cpu":
        _keep_freed_memory()
        if stand_ins:
            use_fast_layers(network)


def keep_batch_norms_contiguous(network: nn.Module) -> None:
    """On Apple GPUs, channels-last gives batch norm wrong gradients (PyTorch issue 175189)."""

    def on_output(_layer: nn.Module, _inputs: Any, output: Any) -> None:
        if output.requires_grad:
            output.register_hook(lambda gradient: gradient.contiguous())

    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
            layer.register_forward_hook(on_output)


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and every step then faults them in anew.

    Keeping them makes a float32 step of STSF a quarter faster.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)
