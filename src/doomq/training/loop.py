"""The training loop. In each round the workers collect a chunk, while the learner learns from the chunks before it."""

import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import torch

from doomq import seeds
from doomq.build import Blueprint
from doomq.errors import RunError
from doomq.experience import Episode, Weights, as_ensemble, members
from doomq.learning.frames import frames_on
from doomq.learning.learner import Learner
from doomq.learning.potential import Potential
from doomq.learning.replay import Replay
from doomq.learning.support import LOOKBACK, MARGIN, MARGIN_FOR_A_POTENTIAL, ReturnRange
from doomq.network.model import build_network, export, restore
from doomq.recipe import schedule
from doomq.store.checkpoint import Checkpoint
from doomq.teacher.loss import TeacherLoss
from doomq.training.aids import Aids
from doomq.training.sampler import Sampler
from doomq.workers.collector import redraw
from doomq.workers.messages import Chunk
from doomq.workers.pool import Pool

log = logging.getLogger("doomq")
LOSS_SMOOTHING = 0.99
UNREAD_LOSSES = 200  # at most
PATIENCE = 3000  # steps before a run that cannot learn says so


@dataclass
class Stats:
    steps: int = 0
    seconds: float = 0.0
    loss: float | None = None  # moving average over updates
    losses: dict[str, float] = field(default_factory=dict)  # the same of each further loss
    warned_of_support: bool = False
    unpaid: bool = True  # no step has had a reward yet, and no warning has said so


class Trainer:
    def __init__(self, blueprint: Blueprint, seed: int, pool: Pool, device: torch.device) -> None:
        self.recipe, self.pool, self._seed, self._collector = blueprint.recipe, pool, seed, blueprint.collector
        start = blueprint.start.weights if blueprint.start else {}
        network = build_network(blueprint.architecture, seeds.derive(seed, seeds.Stream.WEIGHTS), start)
        self.learner = Learner(network, blueprint.learner, device, seeds.derive(seed, seeds.Stream.LOSSES))
        self.replay = Replay(blueprint.replay, frames_on(device, blueprint.replay.frames_shape))
        self.sampler = Sampler(pool, blueprint.collector, network, self.replay)
        self.aids = [Aids(blueprint, game, seed, pool) for game in range(len(blueprint.envs))]
        self.stats = Stats()
        self.time_spent: dict[str, float] = defaultdict(float)
        self._teacher_loss: TeacherLoss | None = None
        self._unread: list[torch.Tensor] = []  # losses
        self._snapshots: list[Weights] = []  # from the ends of the learning rate's latest cycles
        self.potential: Potential | None = None
        if (recipe := blueprint.recipe).potential and (spec := blueprint.architecture.spec).variables:
            self.potential = Potential(recipe.potential, recipe.discount, recipe.frame_skip, spec, recipe.players)
        margin = MARGIN_FOR_A_POTENTIAL if self.potential else MARGIN
        self._returns = (
            ReturnRange.within(start["support"], margin) if "support" in start else ReturnRange(margin=margin)
        )

    def start_from_clone(self) -> None:
        """It has learnt to see what matters. Its head only ranks the choices, and is no use as action values."""
        network, head = self.learner.network, ("support", "advantage.", "value.", "head.")
        if body := {name: array for name, array in self.aids[0].clone.items() if not name.startswith(head)}:
            for own in filter(None, (network, self.learner.target)):
                restore(own, export(network) | body)

    def play_round(self) -> list[Episode]:
        """Neither the workers nor the learner see the other's result before it ends, so timing cannot change a run."""
        recipe, stats, started = self.recipe, self.stats, time.perf_counter()
        epoch_end = schedule.epoch_end(recipe, schedule.epoch_at(recipe, stats.steps) + 1)
        count = min(recipe.players * recipe.chunk, epoch_end - stats.steps)

        epsilon, stage = schedule.epsilon(recipe, stats.steps), schedule.stage(recipe, stats.steps)
        guidance = [aids.guidance() for aids in self.aids]
        chunk = Chunk(self._collector, self._seed, stats.steps, epsilon, guidance, stats.steps / recipe.steps, stage)
        self.sampler.start(chunk, count)
        self._learn()
        with self._timing("waiting"):
            steps, envs, ended = self.sampler.finish()

        self.replay.add(steps, envs)
        stats.steps += count
        for game, aids in enumerate(self.aids):
            scales = self.sampler.states["scale"][game :: len(self.aids)]
            aids.follow([own for own in ended if own.game == game], float(scales.mean()))
            if schedule.reviews(recipe, stats.steps) > schedule.reviews(recipe, stats.steps - count):
                aids.review()
        if schedule.cycle(recipe, stats.steps) > schedule.cycle(recipe, stats.steps - count):
            self._snapshots = [export(self.learner.network), *self._snapshots][: recipe.ensemble - 1]
        if self.potential and self.potential.is_due(stats.steps):
            self.potential.fit(self.replay.recent(self.potential.window, "index", "inputs"), stats.steps)
        self._follow_returns()
        self._follow_pay(steps.records["reward"])

        if stats.steps == epoch_end:
            self._learn()
            if recipe.target == "epoch":
                self.learner.move_target()
        stats.seconds += time.perf_counter() - started
        if stats.steps == epoch_end or len(self._unread) >= UNREAD_LOSSES:
            self.read_losses()
        return [own.episode for own in ended]

    def _learn(self) -> None:
        """Make the updates that the steps so far have earned."""
        recipe, steps, learner = self.recipe, self.stats.steps, self.learner
        due = schedule.updates_due(recipe, steps)
        if learner.updates >= due:
            return
        if not self.replay.can_sample():
            if not (recipe.padding or learner.updates) and steps >= min(
                recipe.steps, PATIENCE + recipe.learning_starts
            ):
                raise RunError("no episode has been as long as burn_in and sequence together; set padding=true")
            return
        if any(aids.teaches for aids in self.aids):
            if not self._teacher_loss:
                self._teacher_loss = TeacherLoss(learner.network.architecture.spec.sizes)
                learner.add_loss("teacher", self._teacher_loss)
            # Squared: a teacher sees what its pupil cannot, and copying it holds back a pupil that is near.
            self._teacher_loss.weight.fill_(recipe.teacher_loss * fmean(aids.weight**2 for aids in self.aids))
        rate, exponent = schedule.learning_rate(recipe, steps), schedule.importance_exponent(recipe, steps)
        learner.anneal(schedule.discount(recipe, steps), schedule.weight_decay(recipe, steps))
        rng = np.random.default_rng(seeds.derive(self._seed, seeds.Stream.SAMPLING, learner.updates))
        while learner.updates < due:
            with self._timing("learning"):
                batch = self.replay.sample(rng, exponent)
                batch = self.potential.added_to(batch) if self.potential else batch
                result = learner.update(batch, rate, int(rng.integers(2**63)))
                self._unread.append(result.losses)
                if recipe.prioritized:
                    self.replay.set_priorities(batch.anchors, result.errors.nan_to_num(0, 0).cpu().numpy())
            self.sampler.serve()

    def read_losses(self) -> None:
        """Bring their averages up to date. That waits for a GPU and leaves it idle, so not every round does it."""
        if not self._unread:
            return
        stats, started = self.stats, time.perf_counter()
        rows, self._unread = torch.stack(self._unread).tolist(), []
        stats.seconds += time.perf_counter() - started  # the wait is for updates, and so is training
        for own, *further in rows:
            stats.loss = _smoothed(stats.loss, own)
            for name, loss in zip(self.learner.further_losses, further, strict=True):
                stats.losses[name] = _smoothed(stats.losses.get(name), loss)
        if not math.isfinite(stats.loss or 0.0):
            raise RunError(f"the loss is no longer finite at step {stats.steps:,}; try a lower learning_rate")

    def weights(self) -> Weights:
        """Those that play."""
        return as_ensemble(export(self.learner.network), self._snapshots)

    def checkpoint(self) -> Checkpoint:
        self.read_losses()
        states = self.sampler.states
        state: dict[str, Any] = {"stats": asdict(self.stats), "returns": asdict(self._returns), "aids": []}
        parts = self.learner.export() | {
            "replay": self.replay.export(),
            "envs": {name: states[name].copy() for name in states.dtype.names or ()},
            "potential": self.potential.export() if self.potential else {},
            "snapshots": as_ensemble({}, self._snapshots),
        }
        for game, aids in enumerate(self.aids):
            own, parts[f"aids{game}"] = aids.state_dict()
            state["aids"].append(own)
        return Checkpoint(state | {"updates": self.learner.updates}, parts)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Everything but the frames, which `redraw` brings back."""
        state, parts = checkpoint
        self.stats, self._returns = Stats(**state["stats"]), ReturnRange(**state["returns"])
        self.learner.restore(parts, state["updates"])
        self.replay.restore(parts["replay"])
        if self.potential:
            self.potential.restore(parts["potential"])
        self._snapshots = members(parts.get("snapshots", {}))[1:]
        for name, array in parts["envs"].items():
            self.sampler.states[name] = array
        for game, aids in enumerate(self.aids):
            aids.load_state_dict(state["aids"][game], parts.get(f"aids{game}", {}))

    def redraw(self, progress: Callable[[int, int], None], check: Callable[[], None]) -> None:
        fragments, games = list(self.replay.fragments()), len(self.aids)
        total, done, changed = sum(len(fragment.slots) for fragment in fragments), 0, 0
        for game in range(games):
            own = [fragment for fragment in fragments if fragment.env % games == game]
            requests = [(one.seed, one.actions, self.replay.records["checksum"][one.env, one.slots]) for one in own]
            for index, (frames, differing) in self.pool.map(redraw, requests, check=check, game=game):
                self.replay.frames[own[index].env, own[index].slots] = frames
                done, changed = done + len(frames), changed + differing
                progress(done, total)
        if changed:
            log.warning(
                "%d of %d redrawn frames are not as they were, so the run will differ from here", changed, total
            )

    @contextlib.contextmanager
    def _timing(self, part: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.time_spent[part] += time.perf_counter() - started

    def _follow_pay(self, rewards: np.ndarray) -> None:
        stats = self.stats
        stats.unpaid = stats.unpaid and not rewards.any()
        if stats.unpaid and stats.steps >= min(PATIENCE, self.recipe.steps):
            stats.unpaid = False
            log.warning(
                "nothing has paid a reward in %s steps, so there is nothing to learn from; try shaping",
                f"{stats.steps:,}",
            )

    def _follow_returns(self) -> None:
        recipe, seen = self.recipe, self._returns
        if recipe.head == "scalar":
            return
        before = seen.support()
        records = self.replay.recent(LOOKBACK + 2 * recipe.chunk)
        seen.observe(
            records["reward"], records["terminal"], records["acted"], schedule.discount(recipe, self.stats.steps)
        )
        if recipe.support == "auto":
            if seen.support() != before:
                self.learner.set_support(*seen.support())
        elif not self.stats.warned_of_support and (seen.low < recipe.support[0] or seen.high > recipe.support[1]):
            self.stats.warned_of_support = True
            log.warning(
                "discounted returns from %.4g to %.4g outgrow the support %g to %g, which clips them",
                seen.low, seen.high, *recipe.support,
            )  # fmt: skip


def _smoothed(average: float | None, loss: float) -> float:
    return loss if average is None else LOSS_SMOOTHING * average + (1 - LOSS_SMOOTHING) * loss
