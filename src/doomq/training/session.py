"""One stretch of a run, from its last checkpoint to its end or an interruption."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from doomq import seeds
from doomq.build import AIDS, Blueprint
from doomq.bundled import followed_by
from doomq.errors import RunError
from doomq.evaluation.diagnosis import diagnose
from doomq.evaluation.play import EvaluationOptions, play_episodes, summarise
from doomq.experience import Episode
from doomq.interrupts import Interrupted, Interrupts
from doomq.plugins.part import describe_failure
from doomq.progress import Progress, clock
from doomq.recipe import schedule
from doomq.store.agent_file import save_agent
from doomq.store.checkpoint import Checkpoint, save_checkpoint
from doomq.store.folder import FORMAT, RunFolder
from doomq.store.metrics import Metrics

if TYPE_CHECKING:
    from doomq.training.loop import Trainer

log = logging.getLogger("doomq")
PROGRESS_ROWS = 200
Result = TypeVar("Result")
Callback = Callable[[dict[str, Any]], Any]


class Hooks(NamedTuple):
    progress: bool = False
    callback: Callback | None = None
    on_save: Callable[[], None] = lambda: None


class Session:
    def __init__(
        self,
        folder: RunFolder,
        blueprint: Blueprint,
        trainer: "Trainer",
        hardware: dict[str, Any],
        progress: Progress,
        interrupts: Interrupts,
        hooks: Hooks,
    ) -> None:
        self._folder, self._blueprint, self._recipe = folder, blueprint, blueprint.recipe
        self._trainer, self._pool, self._hardware = trainer, trainer.pool, hardware
        self._progress, self._interrupts, self._hooks = progress, interrupts, hooks
        self._info = folder.info()
        self._used_before = (self._info.get("aids") or []) if self._info["steps"] else []
        self._tested_at = self._metrics_bytes = 0
        self._shown = followed_by(blueprint.env.measure)
        self._recent_scores: deque[float] = deque(maxlen=20)
        self._saved_at = time.monotonic()
        self._stopped = False  # by the callback
        self._failure: BaseException | None = None  # of the callback

    def restore(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        if state["hardware"] != self._hardware:
            then, now = (", ".join(f"{k} {v}" for k, v in h.items()) for h in (state["hardware"], self._hardware))
            log.warning("the run was on (%s) and carries on with (%s): it will differ from an unbroken one", then, now)
        self._trainer.restore(checkpoint)
        self._tested_at, self._metrics_bytes = state["tested_at"], state["metrics_bytes"]
        self._stopped = (
            state.get("stopped", False)
            and state["recipe"]["steps"] == self._recipe.steps
            and self._info["status"] != "finished"
        )
        if self._trainer.stats.steps < self._recipe.steps:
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
                self._prepare_aids()
                self._test_if_due()
                while (before := trainer.stats.steps) < recipe.steps and not self._stopped and not self._failure:
                    self._interrupts.check()
                    if before:
                        self._save_if_due()
                    self._try_teachers()
                    for episode in trainer.play_round():
                        self._log({"kind": "episode", "steps": trainer.stats.steps, **episode})
                        self._recent_scores.append(episode[self._shown])
                    self._log_progress(before)
                    self._test_if_due()
            except Interrupted:
                if trainer.stats.steps or any(aids.search.steps for aids in trainer.aids):
                    self._save()
                raise
            self._save()
        if isinstance(self._failure, SystemExit):
            raise self._failure
        if self._failure:
            why = describe_failure("callback", self._failure)
            raise RunError(f"{why}; the run is saved at step {trainer.stats.steps:,}") from self._failure

    def finish(self) -> None:
        self._progress.say(f"scoring the final weights on {self._recipe.eval_episodes} fresh episodes")
        result = summarise(self._play(seeds.evaluation(0, self._recipe.eval_episodes)))
        scaled = self._trainer.stats.steps < self._recipe.full_steps
        self._folder.update_info(status="finished", eval=result, scaled=scaled)

    def diagnose(self) -> None:
        trainer, traced = self._trainer, bool(self._trainer.aids[0].search.maps)
        seen = diagnose(self._pool, trainer.weights(), self._recipe, trainer.potential, self._interrupts.check, traced)
        self._folder.update_info(diagnosis=seen)

    def _prepare_aids(self) -> None:
        stats, say, check = self._trainer.stats, self._progress.say, self._interrupts.check
        for aids in self._trainer.aids:
            work = aids.prepare(not stats.steps, say, check)
            while status := self._timed(partial(next, work, None)):
                self._progress.show(aids.search.steps, aids.search.budget * len(aids.search.maps), status)
                check()
                self._save_if_due()
        if not (stats.steps or self._info.get("init")):
            self._trainer.start_from_clone()
        if (search := self._trainer.aids[0].search).maps:
            self._folder.write_maps(search.drawings)
            self._folder.update_info(search=search.summary())
        self._try_teachers()
        self._paced_from = stats.steps, stats.seconds

    def _try_teachers(self) -> None:
        stage = schedule.stage(self._recipe, self._trainer.stats.steps)
        for aids in self._trainer.aids:
            if self._timed(partial(aids.try_teacher, stage, self._progress.say, self._interrupts.check)):
                self._folder.update_info(teacher=self._aids()["teacher"])

    def _aids(self) -> dict[str, Any]:
        """Those that the run has really used, and the trial of the first scenario's teacher."""
        used = {aid for aids in self._trainer.aids for aid in aids.used()} | set(self._used_before)
        trials = [asdict(aids.trial) for aids in self._trainer.aids if aids.trial]
        return {"aids": [aid for aid in AIDS if aid in used], "teacher": trials[0] if trials else None}

    def _timed(self, work: Callable[[], Result]) -> Result:
        """Searches and trials count as training time."""
        started, result = time.perf_counter(), work()
        self._trainer.stats.seconds += time.perf_counter() - started
        return result

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= self._recipe.checkpoint_seconds:
            self._save()

    def _play(self, episode_seeds: range) -> list[Episode]:
        options = EvaluationOptions(self._recipe.test_epsilon)
        return play_episodes(self._pool, self._trainer.weights(), episode_seeds, options, self._interrupts.check)

    def _log(self, row: dict[str, Any]) -> None:
        self._metrics.write(row)
        if self._hooks.callback and not self._failure:
            try:
                self._stopped |= bool(self._hooks.callback(json.loads(json.dumps(row))))
            except (Exception, SystemExit) as error:  # held until the round is whole and saved
                self._failure = error

    def _clocks(self) -> dict[str, Any]:
        stats = self._trainer.stats
        return {"steps": stats.steps, "updates": self._trainer.learner.updates, "seconds": round(stats.seconds, 3)}

    def _log_progress(self, before: int) -> None:
        recipe, stats = self._recipe, self._trainer.stats
        if stats.steps * PROGRESS_ROWS // recipe.steps > before * PROGRESS_ROWS // recipe.steps:
            self._trainer.read_losses()
            schedules = {"epsilon": schedule.epsilon(recipe, before), "rate": schedule.learning_rate(recipe, before)}
            further = {"losses": dict(stats.losses)} if stats.losses else {}
            if any(aids.teaches for aids in self._trainer.aids):
                schedules["teacher"] = fmean(aids.weight for aids in self._trainer.aids)
            self._log({"kind": "progress", **self._clocks(), "loss": stats.loss, **further, **schedules})
        speed = (stats.steps - self._paced_from[0]) / (stats.seconds - self._paced_from[1])
        score = f"{fmean(self._recent_scores):.4g}" if self._recent_scores else "-"
        left = clock((recipe.steps - stats.steps) / speed)
        text = f"step {stats.steps:,}/{recipe.steps:,}  {self._shown} {score}  {speed:,.0f} steps/s  {left} left"
        self._progress.show(stats.steps, recipe.steps, text)

    def _test_if_due(self) -> None:
        recipe, steps = self._recipe, self._trainer.stats.steps
        epoch = schedule.epoch_at(recipe, steps)
        if not recipe.test_episodes or steps == self._tested_at or steps != schedule.epoch_end(recipe, epoch):
            return
        if episodes := self._play(seeds.periodic_test(self._info["seed"], epoch, recipe.test_episodes)):
            result = summarise(episodes)
            save_agent(self._folder, self._blueprint, self._trainer.weights(), steps, result["mean"])
            each = {name: own["mean"][self._blueprint.env.measure] for name, own in result.pop("scenarios", {}).items()}
            self._log(
                {"kind": "test", **self._clocks(), **result, "episodes": len(episodes)}
                | {f"{self._blueprint.env.measure} on {name}": score for name, score in each.items()}
            )
            self._progress.say(
                f"test at step {steps:,}: {self._shown} {result['mean'][self._shown]:.4g} over {len(episodes)} episodes"
            )
        self._tested_at = steps

    def _save(self) -> None:
        state, parts = self._trainer.checkpoint()
        folder, steps = self._folder, self._trainer.stats.steps
        if not all(np.isfinite(array).all() for array in parts["network"].values()):
            raise RunError(f"the weights are no longer finite at step {steps:,}; try a lower learning_rate")
        state |= {
            "id": self._info.get("id"),
            "seed": self._info["seed"],
            "recipe": self._recipe.model_dump(),
            "hardware": self._hardware,
        }
        state |= {"tested_at": self._tested_at, "stopped": self._stopped, "metrics_bytes": self._metrics.sync()}
        save_checkpoint(folder, steps, Checkpoint(state, parts))
        if folder.info().get("eval") and steps != folder.info()["steps"]:
            # A finished run's score and film stand for as long as its agent does.
            folder.update_info(eval=None, tests={}, diagnosis=None)
            folder.video.unlink(missing_ok=True)
        save_agent(folder, self._blueprint, self._trainer.weights(), steps)
        folder.update_info(**self._clocks(), **self._aids())
        self._hooks.on_save()
        self._saved_at = time.monotonic()
