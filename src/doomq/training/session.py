"""One stretch of a run, from its last checkpoint to its end or an interruption."""

import logging
import time
from collections import deque
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from doomq import seeds
from doomq.build import Blueprint
from doomq.errors import RunError
from doomq.evaluation.evaluate import film
from doomq.evaluation.play import EvaluationOptions, play_episodes
from doomq.interrupts import Interrupted, Interrupts
from doomq.progress import Progress, clock
from doomq.recipe import schedule
from doomq.store.agent_file import save_agent
from doomq.store.checkpoint import Checkpoint, save_checkpoint
from doomq.store.folder import RunFolder
from doomq.store.metrics import Metrics
from doomq.training.rig import Rig

log = logging.getLogger("doomq")
PROGRESS_ROWS = 200


class Session:
    def __init__(
        self,
        folder: RunFolder,
        blueprint: Blueprint,
        rig: Rig,
        metrics: Metrics,
        progress: Progress,
        interrupts: Interrupts,
        on_save: Callable[[], None],
    ) -> None:
        self._folder, self._blueprint, self._recipe = folder, blueprint, blueprint.recipe
        self._trainer, self._pool, self._hardware = rig
        self._metrics, self._progress, self._interrupts, self._on_save = metrics, progress, interrupts, on_save
        self._seed = folder.info()["seed"]
        self._options = EvaluationOptions(blueprint.recipe.test_epsilon)
        self._tested_at = 0
        self._recent_returns: deque[float] = deque(maxlen=20)
        self._saved_at = time.monotonic()

    def restore(self, checkpoint: Checkpoint) -> None:
        if checkpoint.state["hardware"] != self._hardware:
            then, now = (
                ", ".join(f"{k} {v}" for k, v in h.items()) for h in (checkpoint.state["hardware"], self._hardware)
            )
            log.warning("the run was on (%s) and carries on with (%s): it will differ from an unbroken one", then, now)
        self._trainer.restore(checkpoint)
        self._tested_at = checkpoint.state["tested_at"]
        if self._trainer.tally.steps < self._recipe.steps:
            self._trainer.redraw(
                lambda done, total: self._progress.show(
                    done, total, f"redrawing the replay: {done:,}/{total:,} frames"
                ),
                self._interrupts.check,
            )

    def train(self) -> None:
        trainer, recipe = self._trainer, self._recipe
        self._folder.update_info(hardware=self._hardware)
        try:
            self._test_if_due()
            while (before := trainer.tally.steps) < recipe.steps:
                for episode in trainer.play_round():
                    self._metrics.write({"kind": "episode", "steps": trainer.tally.steps, **episode})
                    self._recent_returns.append(episode["return"])
                self._log_progress(before)
                self._test_if_due()
                self._interrupts.check()
                if time.monotonic() - self._saved_at >= recipe.checkpoint_seconds:
                    self._save()
        except Interrupted:
            self._save()
            raise
        self._save()

    def finish(self, with_video: bool) -> None:
        recipe, weights = self._recipe, self._trainer.weights()
        self._progress.say(f"scoring the final weights on {recipe.eval_episodes} fresh episodes")
        episodes = seeds.evaluation(0, recipe.eval_episodes)
        result = play_episodes(self._pool, weights, episodes, self._options, self._interrupts.check)
        if with_video:
            film(self._pool, weights, 0, self._options, self._folder.video, small=True)
        self._folder.update_info(status="finished", eval=result)

    def _clocks(self) -> dict[str, Any]:
        tally = self._trainer.tally
        return {"steps": tally.steps, "updates": self._trainer.learner.updates, "seconds": round(tally.seconds, 3)}

    def _log_progress(self, before: int) -> None:
        recipe, tally = self._recipe, self._trainer.tally
        if tally.steps * PROGRESS_ROWS // recipe.steps > before * PROGRESS_ROWS // recipe.steps:
            schedules = {"epsilon": schedule.epsilon(recipe, before), "rate": schedule.learning_rate(recipe, before)}
            self._metrics.write({"kind": "progress", **self._clocks(), "loss": tally.loss, **schedules})
        speed = tally.steps / tally.seconds
        score = f"{fmean(self._recent_returns):.4g}" if self._recent_returns else "-"
        left = clock((recipe.steps - tally.steps) / speed)
        text = f"step {tally.steps:,}/{recipe.steps:,}  return {score}  {speed:,.0f} steps/s  {left} left"
        self._progress.show(tally.steps, recipe.steps, text)

    def _test_if_due(self) -> None:
        recipe, steps = self._recipe, self._trainer.tally.steps
        epoch = schedule.epoch_at(recipe, steps)
        if not recipe.test_episodes or steps == self._tested_at or steps != schedule.epoch_end(recipe, epoch):
            return
        episodes = seeds.periodic_test(self._seed, epoch, recipe.test_episodes)
        weights = self._trainer.weights()
        result = play_episodes(self._pool, weights, episodes, self._options, self._interrupts.check)
        self._metrics.write({"kind": "test", **self._clocks(), **result, "episodes": len(episodes)})
        self._tested_at = steps
        self._progress.say(
            f"test at step {steps:,}: return {result['mean']['return']:.4g} over {len(episodes)} episodes"
        )

    def _save(self) -> None:
        state, parts = self._trainer.export()
        steps = self._trainer.tally.steps
        if not all(np.isfinite(array).all() for array in parts["network"].values()):
            raise RunError(f"the weights are no longer finite at step {steps:,}; try a lower learning_rate")
        state |= {"hardware": self._hardware, "tested_at": self._tested_at, "metrics_bytes": self._metrics.sync()}
        save_checkpoint(self._folder, steps, Checkpoint(state, parts))
        save_agent(self._folder, self._blueprint, parts["network"], steps)
        self._folder.update_info(**self._clocks())
        self._on_save()
        self._saved_at = time.monotonic()
