"""The training loop's state and its one move: a round, in which the workers collect while the learner learns."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch

from doomq import seeds
from doomq.advice import aiming, effects_of, steering
from doomq.build import Blueprint
from doomq.errors import RunError
from doomq.experience import Episode, Weights, as_ensemble, members
from doomq.learning.demonstrations import Demonstration
from doomq.learning.learner import Learner
from doomq.learning.support import LOOKBACK, ReturnRange
from doomq.network.model import build_network, export
from doomq.recipe import schedule
from doomq.replay.frames import frames_on
from doomq.replay.ring import Replay
from doomq.store.checkpoint import Checkpoint
from doomq.training.sampler import Sampler
from doomq.workers.collector import redraw
from doomq.workers.messages import Chunk
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")
LOSS_SMOOTHING = 0.99
UNREAD_LOSSES = 200  # at most
PATIENCE = 3000  # steps before a run that cannot learn says so


@dataclass
class Tally:
    steps: int = 0
    seconds: float = 0.0
    loss: float | None = None  # moving average over updates
    losses: dict[str, float] = field(default_factory=dict)  # the same of each further loss
    warned_of_support: bool = False
    unpaid: bool = False  # no step has had a reward yet, and no warning has said so


def _smoothed(average: float | None, loss: float) -> float:
    return loss if average is None else LOSS_SMOOTHING * average + (1 - LOSS_SMOOTHING) * loss


class Trainer:
    def __init__(self, blueprint: Blueprint, seed: int, pool: Pool, device: torch.device) -> None:
        recipe = self.recipe = blueprint.recipe
        self._seed, self._pool, self._collector = seed, pool, blueprint.collector
        start = blueprint.start.weights if blueprint.start else {}
        network = build_network(blueprint.architecture, seeds.derive(seed, seeds.Stream.WEIGHTS), start)
        self.learner = Learner(network, blueprint.learner, device, seeds.derive(seed, seeds.Stream.LOSSES))
        self._effects, self._steers = effects_of(network.architecture.spec, recipe.frame_skip), False
        self._aims, self._aiming = blueprint.aims, Demonstration(aiming, self._effects, recipe.aim_loss)
        if self._aims:
            self.learner.add_loss("aiming", self._aiming)
        self.replay = Replay(blueprint.replay, frames_on(device, blueprint.replay.frames_shape))
        self.sampler = Sampler(pool, blueprint.collector, network, self.replay)
        self.tally = Tally(unpaid=True)
        self._unread: list[torch.Tensor] = []  # losses
        self.time_spent: dict[str, float] = defaultdict(float)
        self._snapshots: list[Weights] = []  # from the ends of the learning rate's latest cycles
        self._returns = ReturnRange.within(start["support"]) if "support" in start else ReturnRange()

    def play_round(self) -> list[Episode]:
        """Collect the next chunk with the current weights, and meanwhile make the updates that earlier steps earned.

        Neither side sees the other's result before the round ends, so timing cannot change the outcome.
        """
        recipe, tally = self.recipe, self.tally
        started = time.perf_counter()
        epoch_end = schedule.epoch_end(recipe, schedule.epoch_at(recipe, tally.steps) + 1)
        count = min(recipe.players * recipe.chunk, epoch_end - tally.steps)
        self.sampler.start(self._chunk(), count)
        self._learn()
        learnt = time.perf_counter()
        steps, envs, episodes = self.sampler.finish()
        self.time_spent["waiting"] += time.perf_counter() - learnt
        self.replay.add(steps, envs)
        tally.steps += count
        if schedule.cycle(recipe, tally.steps) > schedule.cycle(recipe, tally.steps - count):
            self._snapshots = [export(self.learner.network), *self._snapshots][: recipe.ensemble - 1]
        self._follow_returns()
        self._follow_pay(steps.records["reward"])
        if tally.steps == epoch_end:
            self._learn()
            if recipe.target == "epoch":
                self.learner.move_target()
        tally.seconds += time.perf_counter() - started
        if tally.steps == epoch_end or len(self._unread) >= UNREAD_LOSSES:
            self.read_losses()
        return episodes

    def read_losses(self) -> None:
        """Bring the tally's up to date. That waits for a GPU and leaves it idle, so not every round does it."""
        if not self._unread:
            return
        tally, started = self.tally, time.perf_counter()
        rows, self._unread = torch.stack(self._unread).tolist(), []
        tally.seconds += time.perf_counter() - started  # the wait is for updates, and so is training
        for own, *further in rows:
            tally.loss = _smoothed(tally.loss, own)
            for name, loss in zip(self.learner.further_losses, further, strict=True):
                tally.losses[name] = _smoothed(tally.losses.get(name), loss)
        if not math.isfinite(tally.loss or 0.0):
            raise RunError(f"the loss is no longer finite at step {tally.steps:,}; try a lower learning_rate")

    def learn_to_steer(self) -> None:
        """Once there is a route."""
        if self.recipe.route_loss:
            self.learner.add_loss("steering", Demonstration(steering, self._effects, self.recipe.route_loss))
            self._steers = True

    def weights(self) -> Weights:
        """Those that play."""
        return as_ensemble(export(self.learner.network), self._snapshots)

    def export(self) -> Checkpoint:
        self.read_losses()
        states = self.sampler.states
        players = {f"{n}.memory": memory.copy() for n, memory in enumerate(states["memory"])}
        players |= {f"{n}.actions": np.zeros(index, np.int8) for n, index in enumerate(states["index"])}
        state: dict[str, Any] = {
            "tally": asdict(self.tally),
            "updates": self.learner.updates,
            "returns": asdict(self._returns),
            **{f"{name}s": states[name].tolist() for name in ("episode", "stage", "stake")},
        }
        parts = {"replay": self.replay.export(), "players": players, "snapshots": as_ensemble({}, self._snapshots)}
        return Checkpoint(state, self.learner.export() | parts)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Everything but the frames, which `redraw` brings back."""
        state, parts = checkpoint
        self.tally, self._returns = Tally(**state["tally"]), ReturnRange(**state["returns"])
        self.learner.restore(parts, state["updates"])
        self.replay.restore(parts["replay"])
        self._snapshots = members(parts.get("snapshots", {}))[1:]
        for n, own in enumerate(zip(state["episodes"], state["stages"], strict=True)):
            self.sampler.states[n] = (
                *own,
                len(parts["players"][f"{n}.actions"]),
                state["stakes"][n],
                parts["players"][f"{n}.memory"],
            )

    def redraw(self, progress: Callable[[int, int], None], check: Callable[[], None]) -> None:
        fragments = list(self.replay.fragments())
        total, done, changed = sum(len(fragment.slots) for fragment in fragments), 0, 0
        requests = [(own.seed, own.actions, self.replay.records["checksum"][own.env, own.slots]) for own in fragments]
        for index, (frames, differing) in self._pool.map(redraw, requests, check=check):
            self.replay.frames[fragments[index].env, fragments[index].slots] = frames
            changed += differing
            done += len(frames)
            progress(done, total)
        if changed:
            log.warning(
                "%d of %d redrawn frames are not as they were, so the run will differ from here", changed, total
            )

    def _chunk(self) -> Chunk:
        recipe, steps = self.recipe, self.tally.steps
        epsilon, stage = schedule.epsilon(recipe, steps), schedule.stage(recipe, steps)
        led, advised = self._steers * schedule.led(recipe, steps), bool(self._aims and schedule.aim_loss(recipe, steps))
        return Chunk(self._collector, self._seed, steps, epsilon, steps / recipe.steps, stage, led, advised)

    def _learn(self) -> None:
        """Make the updates that are due."""
        recipe, tally, learner = self.recipe, self.tally, self.learner
        due = schedule.updates_due(recipe, tally.steps)
        if learner.updates >= due:
            return
        if not self.replay.can_sample():
            if (
                not recipe.padding
                and not learner.updates
                and tally.steps >= min(recipe.steps, PATIENCE + recipe.learning_starts)
            ):
                raise RunError("no episode has been as long as burn_in and sequence together; set padding=true")
            return
        rate, exponent = schedule.learning_rate(recipe, tally.steps), schedule.importance_exponent(recipe, tally.steps)
        self._aiming.weight.fill_(schedule.aim_loss(recipe, tally.steps))
        rng = np.random.default_rng(seeds.derive(self._seed, seeds.Stream.SAMPLING, learner.updates))
        while learner.updates < due:
            started = time.perf_counter()
            batch = self.replay.sample(rng, exponent)
            result = learner.update(batch, rate, int(rng.integers(2**63)))
            self._unread.append(result.losses)
            if recipe.prioritized:
                self.replay.set_priorities(batch.anchors, result.errors.nan_to_num(0, 0).cpu().numpy())
            self.time_spent["learning"] += time.perf_counter() - started
            self.sampler.serve()

    def _follow_pay(self, rewards: np.ndarray) -> None:
        tally = self.tally
        tally.unpaid = tally.unpaid and not rewards.any()
        if tally.unpaid and tally.steps >= min(PATIENCE, self.recipe.steps):
            tally.unpaid = False
            log.warning(
                "nothing has paid a reward in %s steps, so there is nothing to learn from; try shaping",
                f"{tally.steps:,}",
            )

    def _follow_returns(self) -> None:
        recipe, seen = self.recipe, self._returns
        if recipe.head == "scalar":
            return
        before = seen.support()
        seen.observe(*self.replay.recent(LOOKBACK + 2 * recipe.chunk), recipe.discount)
        if recipe.support == "auto":
            if seen.support() != before:
                self.learner.set_support(*seen.support())
        elif not self.tally.warned_of_support and (seen.low < recipe.support[0] or seen.high > recipe.support[1]):
            self.tally.warned_of_support = True
            log.warning(
                "discounted returns from %.4g to %.4g outgrow the support %g to %g, which clips them",
                seen.low, seen.high, *recipe.support,
            )  # fmt: skip
