"""Episodes on one engine, which is replaced and brought back to the same moment if it fails."""

import contextlib
import logging
import math
from collections.abc import Iterable

import numpy as np
import vizdoom

from doomq.env import derived, score
from doomq.env.cfg import REWARDS
from doomq.env.config import EnvConfig
from doomq.env.engine import Engine, EngineFailure, has_left, keep_lists
from doomq.env.hints import EpisodeHints
from doomq.env.labels import Sight, enemy_kinds
from doomq.env.levels import level_of
from doomq.env.names import KNOWN
from doomq.env.observations import GameState, Observer
from doomq.env.rewards import Plugged, Step, training_reward
from doomq.env.score import Shots
from doomq.env.variables import Variables
from doomq.errors import RunError
from doomq.experience import Episode
from doomq.spec import ENEMY, Action

log = logging.getLogger("doomq")
START_ATTEMPTS = 3
_BOB_FRAMES = 16  # the weapon's sway grows or fades by one unit a drawn frame, up to this many


class EpisodeLost(RunError):
    """The episode killed its engine a second time."""


class Env:
    def __init__(self, config: EnvConfig, shaped: bool = True, taught: bool = False) -> None:
        """Its first engine suits episodes of that kind."""
        self.config, self.spec = config, config.view.spec
        self._shaped, self._taught = shaped, taught
        names = {*score.VARIABLES, *config.shaped, *self.spec.labels, config.measure} - {*ENEMY, *score.MEASURES}
        if any(isinstance(term, Plugged) for term in config.terms):
            names.update(KNOWN["game variable"])
        self._derived_names = names & set(derived.NAMES)
        names.update(*(derived.NEEDS.get(name, ()) for name in self._derived_names))
        self._variables = Variables(names - self._derived_names, config.fixed_point)
        self._unchecked = {name for name in config.shaped if name.startswith("USER")}
        self._triggers = [index for index, name in enumerate(self.spec.buttons) if name.endswith("ATTACK")]
        self._sways = config.view.weapon and any(name.startswith(("MOVE_", "STRAFE")) for name in self.spec.buttons)
        self._sway = 0  # at most
        self.observer = Observer(config.view)
        self.state: GameState
        self.seed = -1
        self._paid: float | None = None
        self.actions: list[Action] = []
        self.over = self.terminal = False
        self.scale = 0.0  # see `rewards.Step`
        self.hint_weights: list[float] = config.hints.weights.tolist() if config.hints else []
        self.advice: np.ndarray | None = None
        self.paid_by_term: dict[str, float] | None = None  # in this episode; kept only once it is set to a dict
        self.engine = Engine(self._new_game, config.engine_deadline)
        self._restart(0)

    def reset(self, seed: int, actions: Iterable[Action] = (), shaped: bool = True, taught: bool = False) -> None:
        """Start an episode, and play it as far as `actions` go. Unless `shaped`, its rewards are the scenario's own."""
        self._shaped, self._taught = shaped, taught
        try:
            self._reset(seed)
        except EngineFailure:
            self._recover(seed, [])
        for action in actions:
            self.step(action)

    def press(self, action: Action) -> None:
        """Optionally, the engine's half of the next `step` ahead of time.

        Switching to an engine leaves the caches cold, so a batch runs faster with all its switches together.
        """
        with contextlib.suppress(EngineFailure):  # `step` meets the failure again
            self._paid = self._press(action)

    def step(self, action: Action) -> float:
        """Act, and return the training reward."""
        try:
            return self._step(action)
        except EngineFailure:
            return self._recover(self.seed, [*self.actions, action])

    def episode(self) -> Episode:
        bots = self.level.bots_frags(self.engine.game)
        episode = self._score.episode(self.seed, self.level.map, self.config.time_limit, bots)
        if (measure := self.config.measure) not in episode:
            episode[measure] = self._readings[measure]
        return episode

    def hint_moments(self) -> np.ndarray | None:
        """What the episode that has ended says of the hints' worth."""
        return next((term.moments(self.terminal) for term in self.terms if isinstance(term, EpisodeHints)), None)

    @property
    def tics(self) -> int:
        return self._score.tics

    def position(self) -> list[int]:
        return [round(self.engine.game.get_game_variable(getattr(vizdoom.GameVariable, x))) for x in derived.POSITION]

    def labels(self) -> list[float]:
        known = self._readings | self._sight.columns() if self._sight else self._readings
        return [known[name] for name in self.spec.labels]

    def _new_game(self) -> vizdoom.DoomGame:
        game = self.config.new_game(self._started_for, self.level, self._needs)
        self._living_reward, self._sway = game.get_living_reward(), 0
        # After a level's exit the engine's clock reads 0, and only the living reward still counts the step's tics.
        # So the engine pays a power of two a tic that dwarfs every real reward, and we pay the real living reward.
        others = sum(abs(self.config.scenario.rules[name]) for name in REWARDS if name != "living_reward")
        self._tic_pay = 2.0 ** max(24, math.ceil(math.log2(1 + others)) + 12)
        game.set_living_reward(self._tic_pay)
        return game

    def _still_the_weapon(self) -> None:
        """Its sway outlives `new_episode`, and would let one episode change the next one's pictures.

        Idle frames of a spare episode wear it off, and the real episode's first frame takes the last unit.
        """
        game = self.engine.game
        for frame in range((self._sway - 1) * self._sways):
            if frame == 0 or game.is_episode_finished():
                game.new_episode()
            game.make_action([0] * len(self.spec.buttons), 1)
        self._sway = 0

    def _restart(self, seed: int) -> None:
        self._started_for, self._fresh = seed, True
        self.level, self._needs = level_of(self.config.stages, seed), self.config.needs(self._shaped, self._taught)
        for _ in range(START_ATTEMPTS):
            try:
                return self.engine.start()
            except EngineFailure as error:
                why = str(error)
        raise RunError(f"the engine cannot start {self.config.scenario.name}: {why}")

    def _recover(self, seed: int, actions: list[Action]) -> float:
        log.warning("an engine died or froze; starting another and replaying episode %d", seed)
        self._restart(seed)
        reward = 0.0
        try:
            self._reset(seed)
            for action in actions:
                reward = self._step(action)
        except EngineFailure:
            self._restart(seed)
            raise EpisodeLost(f"episode {seed} killed its engine twice") from None
        return reward

    def _reset(self, seed: int) -> None:
        level, needs = level_of(self.config.stages, seed), self.config.needs(self._shaped, self._taught)
        if (level, needs) != (self.level, self._needs) or (
            level.bots and not (self._fresh and self._started_for == seed)
        ):
            self._restart(seed)
        game, self._fresh = self.engine.game, False
        with self.engine.watched():
            self._still_the_weapon()
            if "objects" in needs:
                keep_lists(game, objects=True)
            if "automap" in self.config.view.buffers and not level.bots:
                level.begin(game, seed)  # an automap has the tint of the frame before it, such as a death's red
            level.begin(game, seed)
        state = game.get_state()
        if state is None:
            raise RunError(f"episodes of {self.config.scenario.name} end before the player can act")
        self.seed, self.actions, self.state = seed, [], state
        self.over = self.terminal = False
        self._derived = derived.Derived(self._derived_names if self._shaped else ())
        self._spots = self._shaped and self.config.spots
        self._readings = self._read(0)
        self._score = score.Score(Shots(state.tic), self._readings, self._readings)
        if "objects" in needs:
            keep_lists(game)  # until a term or the teacher asks
        self.terms = [own for term in (self.config.terms if self._shaped else ()) if (own := term.begin(self))]
        if self.paid_by_term:
            self.paid_by_term = {}
        self.observer.observe(state, None)
        self._lesson = self.config.teacher.begin(self) if self._taught and self.config.teacher else None
        self.advice = self._lesson() if self._lesson else None

    def _read(self, tic: int) -> dict[str, float]:
        readings = self._variables.read(self.engine.game)
        self._sight = Sight(self.state, enemy_kinds(self.level.bots)) if self._spots else None
        self._derived.add_to(readings, self._sight.aim() if self._sight else 0, tic)
        return readings

    def _tics(self) -> int:
        return min(self.config.frame_skip, self.config.time_limit - self._score.tics)

    def _press(self, action: Action) -> float:
        if self.over:
            raise RunError(f"episode {self.seed} ended sooner than it did before: the engine or the wad has changed")
        buttons = self.spec.press(action)
        self._firing = any(map(buttons.__getitem__, self._triggers))
        with self.engine.watched():
            return self.engine.game.make_action(buttons, self._tics())

    def _step(self, action: Action) -> float:
        game, config = self.engine.game, self.config
        paid, self._paid = self._press(action) if self._paid is None else self._paid, None
        finished, dead = game.is_episode_finished(), game.is_player_dead()
        lived = round(paid / self._tic_pay)
        tics = min(self._tics(), max(1, lived)) if finished else self._tics()
        reward = _without_noise(paid - lived * self._tic_pay) + lived * self._living_reward
        # A limit built into the wad withholds the last frame too; the one before stands in for it.
        self.state = game.get_state() or self.state
        before, self._readings = self._readings, self._read(self._score.tics + tics)
        for name in tuple(self._unchecked):
            if self._variables.check_scale(name, before, self._readings):
                self._unchecked.remove(name)
        busy = config.scenario.stock_weapons and not (finished or self._readings["ATTACK_READY"])  # and so not swaying
        self._sway = max(0, self._sway - 1) if busy else min(self._sway + 1, _BOB_FRAMES)
        self._score.add(reward, tics, self._readings, self._firing)
        self.actions.append(action)
        self.over = finished or self._score.tics >= config.time_limit
        self._score.end = "" if not finished else "death" if dead else "exit" if has_left(game) else ""
        self.terminal = bool(self._score.end) or (self.over and config.timeout_is_terminal)
        self.observer.observe(self.state, action)
        self.scale = max(self.scale, abs(reward), abs(self._living_reward) * config.horizon)
        died = self._readings["DEATHCOUNT"] > before["DEATHCOUNT"] if self.level.bots else dead
        if before["HEALTH"] <= 0 or (died and not dead):  # a respawn's new health, weapons and place are not earned
            before = {name: (before if name.endswith("COUNT") else self._readings)[name] for name in before}
        step = Step(reward, before, self._readings, died, self.scale)
        reward = training_reward(self.terms, step, self.paid_by_term)
        self.over |= step.hopeless
        self.advice = self._lesson() if self._lesson and not self.over else None
        return reward


def _without_noise(reward: float) -> float:
    """Beside the tics' pay, a wad's fixed-point rewards stay exact, but a cfg's decimal ones lose their last digits."""
    return reward if (reward * 2**16).is_integer() else round(reward, 7)
