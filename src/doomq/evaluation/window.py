"""An episode in a window, at the game's speed."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from doomq.env.camera import TICS_PER_SECOND
from doomq.errors import InputError, RunError

KEYS = "space pauses, → takes one step, Esc closes"
NO_DISPLAY = "--live needs a display, and there is none; write a video instead"


def check_display() -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError(NO_DISPLAY)


def start(refusal: str) -> Any:
    """pygame, with its display ready."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    with contextlib.suppress(pygame.error):
        pygame.display.init()
        if pygame.display.get_driver() not in ("offscreen", "dummy"):
            return pygame
    raise InputError(refusal)


def show(frames: Iterator[tuple[int, np.ndarray]]) -> None:
    """Each frame comes with the step that it belongs to."""
    try:
        pygame = start(NO_DISPLAY)
    except InputError as error:  # which a worker does not pass on
        raise RunError(str(error)) from None
    clock, window, paused_at = pygame.time.Clock(), None, None
    for step, frame in frames:
        while True:
            for event in pygame.event.get():
                key = event.key if event.type == pygame.KEYDOWN else None
                if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
                    return pygame.display.quit()
                if key == pygame.K_SPACE:
                    paused_at = step if paused_at is None else None
                elif key == pygame.K_RIGHT:
                    paused_at = step if paused_at is None else paused_at + 1
            clock.tick(TICS_PER_SECOND)
            if paused_at is None or step <= paused_at:
                break
            pygame.display.flip()  # a window that was covered is drawn again
        window = window or pygame.display.set_mode(frame.shape[1::-1])
        pygame.display.set_caption(f"doomq: step {step + 1} ({KEYS})")
        pygame.surfarray.blit_array(window, frame.swapaxes(0, 1))
        pygame.display.flip()
    pygame.display.quit()
