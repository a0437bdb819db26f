"""Random shifts (DrQ: Kostrikov and others, 2021): each sequence moves by a few pixels before a network sees it."""

import torch
from torch.nn import functional as F

import doomq

ACROSS, DOWN = 2, 1  # pixels, at most. The picture is a low band, and aiming needs its columns


def shift(batch):
    height, width = batch.pictures.shape[3:]  # [steps, B, channels, height, width]
    shifted = []
    for sequence in batch.pictures.unbind(1):
        padded = F.pad(sequence, (ACROSS, ACROSS, DOWN, DOWN), mode="replicate")
        left, top = torch.randint(2 * ACROSS + 1, ()), torch.randint(2 * DOWN + 1, ())
        shifted.append(padded[..., top : top + height, left : left + width])
    batch.pictures = torch.stack(shifted, 1)


run = doomq.train("defend_the_center", settings={"transforms": shift}, steps=40_000)
print("kills:", run.eval["mean"]["kills"])
