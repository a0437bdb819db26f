"""The window in which a person plays: the game, and beside it the score and the keys."""

import math

from doomq.arena.controls import Controls
from doomq.arena.deathmatch import Sight
from doomq.env.camera import TICS_PER_SECOND
from doomq.env.config import EnvConfig
from doomq.evaluation import window
from doomq.progress import clock

WIDTH, HEIGHT = 640, 480
_PANEL = 260
_COUNTDOWN = 3 * TICS_PER_SECOND
_BACKGROUND, _TEXT, _KEY = (22, 24, 29), (235, 235, 235), (240, 150, 40)
_CLICKS = {1: "click", 3: "right click"}


class Screen:
    def __init__(self, config: EnvConfig, measure: str) -> None:
        self._pygame = pygame = window.start("doomq play needs a display, and there is none")
        pygame.font.init()
        self._surface = pygame.display.set_mode((WIDTH + _PANEL, HEIGHT), pygame.SCALED | pygame.RESIZABLE)
        self._font, self._large, self._clock = pygame.font.Font(None, 20), pygame.font.Font(None, 36), pygame.Clock()
        self._config, self._measure, self._controls = config, measure, Controls(config.view.buttons)
        self._held: set[str] = set()
        self._paused = self.left = False
        self.episode, self.tic = "", 0

    def close(self) -> None:
        self._pygame.quit()

    def answer(self, sight: Sight) -> list[float] | None:
        """Show a tic, at the game's speed, and give the buttons for it. None once the person has left."""
        self.tic, waiting = sight.tic, 0 if sight.tic else _COUNTDOWN
        while True:
            ready = f"get ready: {math.ceil(waiting / TICS_PER_SECOND)}" if waiting else ""
            self._draw(sight, "paused" if self._paused else ready)
            self._clock.tick(TICS_PER_SECOND)
            tapped, sideways = self._listen()
            waiting = 0 if tapped else max(0, waiting - 1)
            if self.left:
                return None
            if not (self._paused or waiting):
                return self._controls.press(self._held | tapped, sideways)

    def _listen(self) -> tuple[set[str], int]:
        """The keys that went down since the last call, and how far the mouse moved."""
        pygame, tapped, sideways = self._pygame, set(), 0
        for event in pygame.event.get():
            name = pygame.key.name(event.key) if hasattr(event, "key") else _CLICKS.get(getattr(event, "button", 0), "")
            if event.type in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN):
                tapped.add(name)
                self._held.add(name)
            elif event.type in (pygame.KEYUP, pygame.MOUSEBUTTONUP):
                self._held.discard(name)
            elif event.type == pygame.MOUSEMOTION:
                sideways += event.rel[0]
            self.left |= event.type == pygame.QUIT or "escape" in tapped
        self._paused ^= "p" in tapped
        if pygame.mouse.get_relative_mode() == self._paused:  # a pause hands the mouse back
            pygame.mouse.set_relative_mode(not self._paused)
        return tapped, sideways

    def _draw(self, sight: Sight, notice: str) -> None:
        pygame, surface, config = self._pygame, self._surface, self._config
        surface.fill(_BACKGROUND)
        surface.blit(pygame.image.frombuffer(sight.screen, (WIDTH, HEIGHT), "RGB"))
        score = f"{self._measure.replace('_', ' ')} {sight.score:.4g}"
        remaining = clock((config.time_limit - sight.tic) / TICS_PER_SECOND)
        surface.blit(self._large.render(score, True, _TEXT), (WIDTH + 14, 14))
        surface.blit(self._font.render(f"{self.episode}, {remaining} left", True, _TEXT), (WIDTH + 14, 48))
        legend = [*self._controls.legend(), ("pause", "p"), ("leave", "esc")]
        for row, (action, keys) in enumerate(legend):
            top = 84 + row * min(22, (HEIGHT - 90) // len(legend))
            surface.blit(self._font.render(action, True, _TEXT), (WIDTH + 14, top))
            words = self._font.render(keys, True, _KEY)
            surface.blit(words, words.get_rect(topright=(WIDTH + _PANEL - 14, top)))
        if notice:
            words = self._large.render(f"  {notice}  ", True, _TEXT, _BACKGROUND)
            surface.blit(words, words.get_rect(center=(WIDTH // 2, HEIGHT // 4)))
        pygame.display.set_caption(f"doomq: {config.scenario.name}, {self.episode}, {notice or remaining + ' left'}")
        pygame.display.flip()
