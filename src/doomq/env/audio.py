"""Sound as inputs: each ear's loudness in a few bands of pitch, over the last step."""

from ctypes.util import find_library

import numpy as np
import vizdoom

_EDGES = np.array([0, 150, 300, 600, 1200, 2400]) / 11025  # of the bands, in cycles a sample
NAMES = tuple(f"{ear} ear {band}" for ear in ("left", "right") for band in range(len(_EDGES)))
MISSING = "sound needs the OpenAL library (libopenal1 on Debian), which is not installed"
_CONTRAST = 4  # the ears differ by little, and that little is the direction


def is_available() -> bool:
    return find_library("openal") is not None or find_library("OpenAL") is not None


def configure(game: vizdoom.DoomGame, tics: int) -> None:
    game.set_audio_buffer_enabled(True)
    game.set_audio_buffer_size(tics)
    game.set_audio_sampling_rate(vizdoom.SamplingRate.SR_11025)
    game.add_game_args("+snd_efx 0")  # whose reverb crashes OpenAL 1.19


def loudness(state: vizdoom.GameState, first: bool) -> list[float]:
    """Silence at an episode's start, when the buffer may still hold the last one's end."""
    if first or state.audio_buffer is None:
        return [0.0] * len(NAMES)
    power = np.abs(np.fft.rfft(state.audio_buffer, axis=0) / len(state.audio_buffer)) ** 2
    levels = np.log1p(np.add.reduceat(power, (_EDGES * len(state.audio_buffer)).astype(int))) / 2
    shared = levels.mean(1, keepdims=True)
    return (shared / 2 + _CONTRAST * (levels - shared)).T.ravel().tolist()
