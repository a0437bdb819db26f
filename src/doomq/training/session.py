"""One stretch of a run, from its last checkpoint to its end or an interruption."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from doomq import seeds
from doomq.build import Blueprint
from doomq.bundled import followed_by
from doomq.errors import RunError
from doomq.evaluation.diagnosis import diagnose
from doomq.evaluation.play import EvaluationOptions, play_episodes, summarise
from doomq.experience import Episode
from doomq.interrupts import Interrupted, Interrupts
from doomq.parts.blame import describe_failure
from doomq.progress import Progress, clock
from doomq.recipe import schedule
from doomq.store.agent_file import save_agent
from doomq.store.checkpoint import Checkpoint, save_checkpoint
from doomq.store.folder import FORMAT, RunFolder
from doomq.store.metrics import Metrics
from doomq.training.rig import Rig
from doomq.training.searching import Search

log = logging.getLogger("doomq")
PROGRESS_ROWS = 200
Callback = Callable[[dict[str, Any]], Any]


class Onlookers(NamedTuple):
    progress: bool = False
    callback: Callback | None = None
    on_save: Callable[[], None] = lambda: None


class Session:
    def __init__(
        self,
        folder: RunFolder,
        blueprint: Blueprint,
        rig: Rig,
        progress: Progress,
        interrupts: Interrupts,
        onlookers: Onlookers,
    ) -> None:
        self._folder, self._blueprint, self._recipe = folder, blueprint, blueprint.recipe
        self._trainer, self._pool, self._hardware = rig
        self._progress, self._interrupts, self._onlookers = progress, interrupts, onlookers
        self._info = folder.info()
        self._search = Search(blueprint, self._info["seed"], self._pool)
        self._tested_at = self._metrics_bytes = 0
        self._shown = followed_by(blueprint.env.measure)
        self._recent_scores: deque[float] = deque(maxlen=20)
        self._saved_at = time.monotonic()
        self._stopped = False  # by the callback
        self._failure: Exception | None = None  # of the callback

    def restore(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        if state["hardware"] != self._hardware:
            then, now = (", ".join(f"{k} {v}" for k, v in h.items()) for h in (state["hardware"], self._hardware))
            log.warning("the run was on (%s) and carries on with (%s): it will differ from an unbroken one", then, now)
        self._trainer.restore(checkpoint)
        if "search" in state:
            self._search.restore(state["search"], checkpoint.parts.get("search", {}))
        self._tested_at, self._metrics_bytes = state["tested_at"], state["metrics_bytes"]
        self._stopped = (
            state.get("stopped", False)
            and state["recipe"]["steps"] == self._recipe.steps
            and self._info["status"] != "finished"
        )
        if self._trainer.tally.steps < self._recipe.steps:
            self._trainer.redraw(
                lambda done, total: self._progress.show(
                    done, total, f"redrawing the replay: {done:,}/{total:,} frames"
                ),
                self._interrupts.check,
            )

    def train(self) -> None:
        trainer, recipe = self._trainer, self._recipe
        self._folder.update_info(
            status="running", error=None, scaled=recipe.scaled, hardware=self._hardware, format=FORMAT
        )
        self._folder.write_recipe(recipe)
        with Metrics(self._folder, self._metrics_bytes) as self._metrics:
            try:
                self._search_if_needed()
                self._test_if_due()
                while (before := trainer.tally.steps) < recipe.steps and not self._stopped and not self._failure:
                    self._interrupts.check()
                    if before:
                        self._save_if_due()
                    for episode in trainer.play_round():
                        self._log({"kind": "episode", "steps": trainer.tally.steps, **episode})
                        self._recent_scores.append(episode[self._shown])
                    self._log_progress(before)
                    self._test_if_due()
            except Interrupted:
                if trainer.tally.steps or self._search.steps:
                    self._save()
                raise
            self._save()
        if self._failure:
            why = describe_failure("callback", self._failure)
            raise RunError(f"{why}; the run is saved at step {trainer.tally.steps:,}") from self._failure

    def finish(self) -> None:
        self._progress.say(f"scoring the final weights on {self._recipe.eval_episodes} fresh episodes")
        result = summarise(self._play(seeds.evaluation(0, self._recipe.eval_episodes)))
        scaled = self._trainer.tally.steps < self._recipe.full_steps
        self._folder.update_info(status="finished", eval=result, scaled=scaled)

    def diagnose(self) -> None:
        traced = bool(self._search.surveys)
        seen = diagnose(self._pool, self._trainer.weights(), self._recipe, self._interrupts.check, traced)
        self._folder.update_info(diagnosis=seen)

    def _search_if_needed(self) -> None:
        search, tally = self._search, self._trainer.tally
        if not (tally.steps or search.surveys):
            self._timed(lambda: search.begin_if_needed(self._interrupts.check))
            if search.surveys:
                self._progress.say("reward is rare here, so the run searches for a goal and then learns the way there")
        while map_name := search.unfinished():
            self._timed(partial(search.play_round, map_name))
            self._progress.show(search.steps, search.budget * len(search.surveys), search.status(map_name))
            self._interrupts.check()
            self._save_if_due()
        for map_name in search.surveys:
            self._progress.say(search.status(map_name))
        if search.surveys:
            self._timed(lambda: self._folder.write_maps(search.conclude()))
            self._folder.update_info(search=search.summary())
        if search.has_routes:
            self._trainer.learn_to_steer()
        self._paced_from = tally.steps, tally.seconds

    def _timed(self, work: Callable[[], None]) -> None:
        """A search counts as training time."""
        started = time.perf_counter()
        work()
        self._trainer.tally.seconds += time.perf_counter() - started

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= self._recipe.checkpoint_seconds:
            self._save()

    def _play(self, episode_seeds: range) -> list[Episode]:
        options = EvaluationOptions(self._recipe.test_epsilon)
        return play_episodes(self._pool, self._trainer.weights(), episode_seeds, options, self._interrupts.check)

    def _log(self, row: dict[str, Any]) -> None:
        self._metrics.write(row)
        if self._onlookers.callback and not self._failure:
            try:
                self._stopped |= bool(self._onlookers.callback(json.loads(json.dumps(row))))
            except Exception as error:  # held until the round is whole and saved
                self._failure = error

    def _clocks(self) -> dict[str, Any]:
        tally = self._trainer.tally
        return {"steps": tally.steps, "updates": self._trainer.learner.updates, "seconds": round(tally.seconds, 3)}

    def _log_progress(self, before: int) -> None:
        recipe, tally = self._recipe, self._trainer.tally
        if tally.steps * PROGRESS_ROWS // recipe.steps > before * PROGRESS_ROWS // recipe.steps:
            self._trainer.read_losses()
            schedules = {"epsilon": schedule.epsilon(recipe, before), "rate": schedule.learning_rate(recipe, before)}
            further = {"losses": dict(tally.losses)} if tally.losses else {}
            self._log({"kind": "progress", **self._clocks(), "loss": tally.loss, **further, **schedules})
        speed = (tally.steps - self._paced_from[0]) / (tally.seconds - self._paced_from[1])
        score = f"{fmean(self._recent_scores):.4g}" if self._recent_scores else "-"
        left = clock((recipe.steps - tally.steps) / speed)
        text = f"step {tally.steps:,}/{recipe.steps:,}  {self._shown} {score}  {speed:,.0f} steps/s  {left} left"
        self._progress.show(tally.steps, recipe.steps, text)

    def _test_if_due(self) -> None:
        recipe, steps = self._recipe, self._trainer.tally.steps
        epoch = schedule.epoch_at(recipe, steps)
        if not recipe.test_episodes or steps == self._tested_at or steps != schedule.epoch_end(recipe, epoch):
            return
        if episodes := self._play(seeds.periodic_test(self._info["seed"], epoch, recipe.test_episodes)):
            result = summarise(episodes)
            save_agent(self._folder, self._blueprint, self._trainer.weights(), steps, result["mean"])
            self._log({"kind": "test", **self._clocks(), **result, "episodes": len(episodes)})
            self._progress.say(
                f"test at step {steps:,}: {self._shown} {result['mean'][self._shown]:.4g} over {len(episodes)} episodes"
            )
        self._tested_at = steps

    def _save(self) -> None:
        state, parts = self._trainer.export()
        folder, steps = self._folder, self._trainer.tally.steps
        if not all(np.isfinite(array).all() for array in parts["network"].values()):
            raise RunError(f"the weights are no longer finite at step {steps:,}; try a lower learning_rate")
        state |= {
            "id": self._info.get("id"),
            "seed": self._info["seed"],
            "recipe": self._recipe.model_dump(),
            "hardware": self._hardware,
        }
        state |= {"tested_at": self._tested_at, "stopped": self._stopped, "metrics_bytes": self._metrics.sync()}
        if self._search.surveys:
            state["search"], parts["search"] = self._search.export()
        save_checkpoint(folder, steps, Checkpoint(state, parts))
        if folder.info().get("eval") and steps != folder.info()["steps"]:
            # A finished run's score and film stand for as long as its agent does.
            folder.update_info(eval=None, tests={}, diagnosis=None)
            folder.video.unlink(missing_ok=True)
        save_agent(folder, self._blueprint, self._trainer.weights(), steps)
        folder.update_info(**self._clocks())
        self._onlookers.on_save()
        self._saved_at = time.monotonic()
