"""Makes the network of the aid `sight` again: draws frames, trains on them, and scores it on maps that it never saw."""

import argparse
import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np
import torch
from frames import FRAMES, MAPS, collect
from network import SightNetwork
from safetensors.torch import save_file
from torch.nn import functional as F

from doomq import machine
from doomq.sight.seer import CELL, CHANNELS, HEIGHT

LOGIT = 40  # of a mask's bytes, for each unit of log odds
RARE = 4  # the weight of a pixel that is in a mask
RATE = 0.01


def drawn(seeds):
    with multiprocessing.get_context("spawn").Pool(len(machine.allowed_cores())) as pool:
        screens, truths = zip(*pool.map(collect, seeds, 1), strict=True)
    return [torch.from_numpy(np.concatenate(own)) for own in (screens, truths)]


def outputs_and_truths(network, screens, truths, window, vary=False):
    colours = (screens[:, window] / 6).log1p_().mul_(255 / np.log1p(255 / 6)).round_().permute(0, 3, 1, 2)
    truths = truths[:, window.start // 2 : window.stop // 2].permute(0, 3, 1, 2) / 255
    if vary:
        colours = colours * (1 + 0.1 * torch.randn(len(colours), 3, 1, 1, device=colours.device))
        half = len(colours) // 2
        colours, truths = (torch.cat([own[:half].flip(3), own[half:]]) for own in (colours, truths))
    return network(colours, window), truths


def loss_of(outputs, truths):
    odds, masks = (outputs[:, 1:] - 128) / LOGIT, truths[:, 1:]
    found = F.binary_cross_entropy_with_logits(odds, masks, pos_weight=odds.new_tensor(RARE))
    return 3 * found + 0.5 * F.smooth_l1_loss(outputs[:, 0] / 255, truths[:, 0], beta=0.05)


def orthogonal(gradient):
    """Muon's step (Jordan and others, 2024). Torch's own works in bf16, which is slow on most CPUs."""
    x = F.normalize(gradient.flatten(), dim=0).view(len(gradient), -1)
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x
    return x.view(gradient.shape)


def train(screens, truths, updates, batch):
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), SightNetwork().to(screens.device, memory_format=torch.channels_last)
    with torch.no_grad():
        network.layers[-1].bias.view(-1, len(CHANNELS)).copy_(torch.tensor([4.0, *[0] * (len(CHANNELS) - 1)]))
    kernels = [layer.weight for layer in network.layers]
    momenta, adam = list(map(torch.zeros_like, kernels)), torch.optim.Adam(layer.bias for layer in network.layers)
    for update in range(updates):
        height = CELL * int(rng.integers(6, 11))
        top = 2 * int(np.clip(rng.normal(36 - height / 4, 6), 0, (HEIGHT - height) // 2))
        rows = torch.randint(len(screens), [batch], device=screens.device)
        loss = loss_of(*outputs_and_truths(network, screens[rows], truths[rows], slice(top, top + height), vary=True))
        network.zero_grad()
        loss.backward()
        rate = adam.param_groups[0]["lr"] = RATE * min(1, 1.5 * (1 - update / updates))
        adam.step()
        for kernel, momentum in zip(kernels, momenta, strict=True):
            kernel.data -= rate * orthogonal(kernel.grad.lerp(momentum.lerp_(kernel.grad, 0.05), 0.95))
        if update % (updates // 10) == 0:
            print(f"update {update:,}: loss {loss.item():.4f}", file=sys.stderr, flush=True)
    return network


@torch.no_grad()
def score(network, screens, truths):
    """Nearness' mean error, of 255, and each mask's intersection over union."""
    outputs, truths = outputs_and_truths(network, screens, truths, slice(40, 104))
    said, true = outputs[:, 1:] > 128 + LOGIT * np.log(RARE), truths[:, 1:] > 0.4
    overlaps = (said & true).sum((0, 2, 3)) / (said | true).sum((0, 2, 3))
    return dict(
        zip(CHANNELS, [(outputs[:, 0] - 255 * truths[:, 0]).abs().mean().item(), *overlaps.tolist()], strict=True)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the .safetensors file to write")
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--updates", type=int, default=9000)
    parser.add_argument("--batch", type=int, default=256)
    options, started = parser.parse_args(), time.perf_counter()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    unseen, seen = (
        [own.to(device) for own in drawn(seeds)] for seeds in ([0], range(1, 2 + options.frames // (MAPS * FRAMES)))
    )
    print(f"{len(seen[0]):,} frames after {time.perf_counter() - started:.0f} s", file=sys.stderr, flush=True)
    network = train(*seen, options.updates, options.batch)
    save_file({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}, options.out)
    print(score(network, *unseen), f"after {time.perf_counter() - started:.0f} s")
