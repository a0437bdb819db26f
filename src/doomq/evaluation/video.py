"""A played episode, drawn again tic by tic at a larger size, with the agent's action values beside it."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from doomq.env.camera import TICS_PER_SECOND, replay
from doomq.env.env import EnvConfig
from doomq.evaluation.play import Playthrough
from doomq.spec import Action, Buttons, Spec

MOST_BARS = 10
_BACKGROUND, _TEXT, _BAR, _CHOSEN = (22, 24, 29), (235, 235, 235), (88, 98, 116), (240, 150, 40)


def write_video(config: EnvConfig, playthrough: Playthrough, path: Path, small: bool) -> None:
    if path.suffix.lower() == ".gif":
        # Every second tic: browsers cannot play a GIF at 35 frames a second.
        images = (Image.fromarray(frame).quantize(96, Image.Quantize.FASTOCTREE)
                  for frame in islice(_frames(config, playthrough, "320x240"), 0, None, 2))  # fmt: skip
        next(images).save(path, "GIF", save_all=True, append_images=images, duration=60, loop=0)
        return
    with av.open(str(path), "w", format="mp4", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("h264", TICS_PER_SECOND, {"preset": "veryfast", "crf": "32" if small else "23"})
        for number, frame in enumerate(_frames(config, playthrough, "320x240" if small else "640x480")):
            if number == 0:
                stream.height, stream.width, stream.pix_fmt = *frame.shape[:2], "yuv420p"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def _frames(config: EnvConfig, playthrough: Playthrough, resolution: str) -> Iterator[np.ndarray]:
    drawn, panel, totals = -1, np.empty(0), np.cumsum(playthrough.rewards)
    for step, screen in replay(config, playthrough.episode["seed"], playthrough.actions, resolution):
        if step != drawn:
            drawn, action = step, playthrough.actions[step]
            panel = _panel(config.view.spec, playthrough.values[step], action, totals[step], len(screen))
        yield np.hstack([screen, panel])


def _panel(spec: Spec, values: np.ndarray, action: Action, total: float, height: int) -> np.ndarray:
    chosen, choices = np.add(spec.starts, action), spec.choices
    unit = height / 240
    panel = np.full((height, round(176 * unit), 3), _BACKGROUND, np.uint8)

    def write(text: str, y: float, size: float = 0.33) -> None:
        origin = (round(8 * unit), round(y * unit))
        cv2.putText(panel, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size * unit, _TEXT, 1, cv2.LINE_AA)

    write(f"return {total:.5g}", 18, 0.45)
    shown = np.sort(np.lexsort([-values, ~np.isin(range(len(values)), chosen)])[:MOST_BARS])
    low, spread = values[shown].min(), float(np.ptp(values[shown])) or 1.0
    pitch = min(34, 210 / len(shown))
    for row, choice in enumerate(shown):
        top = 28 + row * pitch
        name = " + ".join(_named(spec, choices[choice])).lower().replace("move_", "") or "wait"
        write(f"{values[choice]:.3g}  {name.replace('_', ' ')}", top + 10)
        right = 8 + 160 * (0.05 + 0.95 * (values[choice] - low) / spread)
        corners = (round(8 * unit), round((top + 14) * unit)), (round(right * unit), round((top + pitch * 0.8) * unit))
        cv2.rectangle(panel, *corners, _CHOSEN if choice in chosen else _BAR, cv2.FILLED)
    return panel


def _named(spec: Spec, pressed: Buttons) -> list[str]:
    named = zip(spec.buttons, pressed, strict=True)
    return [f"{name.partition('_')[0]} {v:+g}" if name.endswith("_DELTA") else name for name, v in named if v]
