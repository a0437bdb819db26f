"""The training loop's state and its one move: a round, in which the players collect while the learner learns."""

import logging
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from doomq import seeds
from doomq.env.env import Rules
from doomq.errors import RunError
from doomq.experience import EnvState, Episode
from doomq.learning.learner import Learner
from doomq.learning.support import LOOKBACK, ReturnRange
from doomq.network.model import build_network
from doomq.recipe import schedule
from doomq.replay.frames import frames_on
from doomq.replay.ring import Replay, frames_shape
from doomq.store.checkpoint import Checkpoint
from doomq.training.collectors import Collectors
from doomq.workers.messages import Assignment, Rollout
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")
LOSS_SMOOTHING = 0.99


@dataclass
class Tally:
    steps: int = 0
    seconds: float = 0.0
    loss: float | None = None  # moving average over updates
    stake: float = 0.0  # the largest so far: see `rewards.stake_of`
    warned_of_support: bool = False


class Trainer:
    def __init__(self, rules: Rules, seed: int, pool: Pool, shares: list[int], device: torch.device) -> None:
        recipe = self.recipe = rules.recipe
        self._seed, self._pool = seed, pool
        self.learner = Learner(build_network(recipe, rules.layout, seeds.derive(seed, seeds.Stream.WEIGHTS)), device)
        self._collectors = Collectors(pool.collectors, shares, self.learner.network, rules.layout, seed)
        longest_episode = math.ceil(rules.time_limit / recipe.frame_skip)
        self.replay = Replay(recipe, rules.layout.inputs, longest_episode, frames_on(device, frames_shape(recipe)))
        self.tally = Tally()
        self.time_spent: dict[str, float] = defaultdict(float)
        self._situations = [EnvState(np.zeros(2 * recipe.memory, np.float32)) for _ in range(recipe.players)]
        self._returns = ReturnRange()

    def play_round(self) -> list[Episode]:
        """Collect the next chunk with the current weights, and meanwhile make the updates that earlier steps earned.

        Neither side sees the other's result before the round ends, so timing cannot change the outcome.
        """
        recipe, tally = self.recipe, self.tally
        started = time.perf_counter()
        epoch_end = schedule.epoch_end(recipe, schedule.epoch_at(recipe, tally.steps) + 1)
        count = min(recipe.players * recipe.chunk, epoch_end - tally.steps)
        self._send_players_out(count)
        losses = self._learn()
        rollouts = self._wait_for_players()
        for player, rollout in enumerate(rollouts):
            self._situations[player] = rollout.situation
            if len(rollout.steps.records):
                self.replay.add(player, rollout.steps)
        tally.steps += count
        tally.stake = max(rollout.stake for rollout in rollouts)
        self._follow_returns()
        if tally.steps == epoch_end:
            losses += self._learn()
            if recipe.target == "epoch":
                self.learner.move_target()
        self._follow_losses(losses)
        tally.seconds += time.perf_counter() - started
        return [episode for rollout in rollouts for episode in rollout.episodes]

    def export(self) -> Checkpoint:
        players = {f"{n}.memory": s.memory for n, s in enumerate(self._situations)}
        players |= {f"{n}.actions": np.array(s.actions, np.int16) for n, s in enumerate(self._situations)}
        state: dict[str, Any] = {
            "tally": asdict(self.tally),
            "updates": self.learner.updates,
            "returns": asdict(self._returns),
            "episodes": [situation.episode for situation in self._situations],
        }
        return Checkpoint(state, {**self.learner.export(), "replay": self.replay.export(), "players": players})

    def restore(self, checkpoint: Checkpoint) -> None:
        """Everything but the frames, which `redraw` brings back."""
        state, parts = checkpoint
        self.tally, self._returns = Tally(**state["tally"]), ReturnRange(**state["returns"])
        self.learner.restore(parts, state["updates"])
        self.replay.restore(parts["replay"])
        self._situations = [
            EnvState(parts["players"][f"{n}.memory"], episode, parts["players"][f"{n}.actions"].tolist())
            for n, episode in enumerate(state["episodes"])
        ]

    def redraw(self, progress: Callable[[int, int], None], check: Callable[[], None]) -> None:
        fragments = list(self.replay.fragments())
        total, done, changed = sum(len(fragment.slots) for fragment in fragments), 0, 0
        requests = [(fragment.seed, fragment.actions, len(fragment.slots)) for fragment in fragments]
        for index, frames in self._pool.map("redraw", requests, check=check):
            where = fragments[index].player, fragments[index].slots
            self.replay.frames[where] = frames
            changed += int((self.replay.records["checksum"][where] != [zlib.crc32(f) for f in frames]).sum())
            done += len(frames)
            progress(done, total)
        if changed:
            log.warning(
                "%d of %d redrawn frames are not as they were, so the run will differ from here", changed, total
            )

    def _send_players_out(self, count: int) -> None:
        recipe, steps, stake = self.recipe, self.tally.steps, self.tally.stake
        assignments = [
            # A short chunk's odd steps go round the players.
            Assignment(player, len(range((player - steps) % recipe.players, count, recipe.players)), situation, stake)
            for player, situation in enumerate(self._situations)
        ]
        self._collectors.send_out(assignments, steps)

    def _wait_for_players(self) -> list[Rollout]:
        started = time.perf_counter()
        rollouts = self._collectors.wait()
        self.time_spent["waiting"] += time.perf_counter() - started
        return rollouts

    def _learn(self) -> list[torch.Tensor]:
        """The losses are left unread, since a GPU may still be working on them."""
        recipe, tally, learner = self.recipe, self.tally, self.learner
        due = schedule.updates_due(recipe, tally.steps)
        if learner.updates >= due or not self.replay.can_sample():
            return []
        started = time.perf_counter()
        rate, exponent = schedule.learning_rate(recipe, tally.steps), schedule.importance_exponent(recipe, tally.steps)
        rng = np.random.default_rng(seeds.derive(self._seed, seeds.Stream.SAMPLING, learner.updates))
        losses = []
        while learner.updates < due:
            batch = self.replay.sample(rng, exponent)
            lesson = learner.update(batch, rate, int(rng.integers(2**63)))
            losses.append(lesson.loss)
            if recipe.prioritized:
                self.replay.set_priorities(batch.anchors, lesson.errors.nan_to_num(0, 0).cpu().numpy())
        self.time_spent["learning"] += time.perf_counter() - started
        return losses

    def _follow_losses(self, losses: list[torch.Tensor]) -> None:
        tally = self.tally
        for loss in torch.stack(losses).tolist() if losses else []:
            tally.loss = loss if tally.loss is None else LOSS_SMOOTHING * tally.loss + (1 - LOSS_SMOOTHING) * loss
        if not math.isfinite(tally.loss or 0.0):
            raise RunError(f"the loss is no longer finite at step {tally.steps:,}; try a lower learning_rate")

    def _follow_returns(self) -> None:
        recipe, seen = self.recipe, self._returns
        if recipe.head == "scalar":
            return
        seen.observe(*self.replay.recent(LOOKBACK + 2 * recipe.chunk), recipe.discount)
        if recipe.support == "auto":
            self.learner.set_support(*seen.support())
        elif not self.tally.warned_of_support and (seen.low < recipe.support[0] or seen.high > recipe.support[1]):
            self.tally.warned_of_support = True
            log.warning(
                "discounted returns from %.4g to %.4g outgrow the support %g to %g, which clips them",
                seen.low, seen.high, *recipe.support,
            )  # fmt: skip
