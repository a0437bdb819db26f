"""Runs that are killed, lose their engines, or meet damaged files, end as unbroken ones do."""

import contextlib
import errno
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import DOOMQ, SMALL, as_flags, outcome, quietly, run_doomq, wait_until

import doomq
from doomq.store.folder import RunFolder

STEPS = 1500
RECURRENT = SMALL | {"checkpoint_seconds": 0, "engine_deadline": 2, "time_limit": 150}
PRIORITIZED = RECURRENT | {
    "prioritized": True, "noisy": True, "memory": 0, "stored_state": False, "frame_stack": 2, "dropout": 0.1,
    "target": "periodic", "target_period": 7, "ratio": "3:32", "optimizer": "rmsprop",
}  # fmt: skip
FREEZES = """
import os, runpy, signal, sys, threading
from doomq.training.loop import Trainer

steps, play_round = int(sys.argv.pop(1)), Trainer.play_round
freezing = threading.Timer(steps % 30 / 1000, os.kill, (os.getpid(), signal.SIGSTOP))

def play_and_watch(trainer):
    if trainer.stats.steps >= steps and not freezing.ident:
        freezing.start()
    return play_round(trainer)

Trainer.play_round = play_and_watch
runpy.run_module("doomq", run_name="__main__")
"""


def unbroken_run(settings, out):
    return doomq.train("defend_the_center", settings=settings, steps=STEPS, out=out, progress=False, report=False).run


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return unbroken_run(RECURRENT, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def copy(unbroken, tmp_path):
    return RunFolder(shutil.copytree(unbroken, tmp_path / "copy"))


@pytest.fixture
def launch():
    started = []
    ignored = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # as under nohup, which the runs would inherit

    def launch(*arguments, command=DOOMQ):
        started.append(psutil.Popen([*command, *map(str, arguments), "--no-report"], stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield launch
    signal.signal(signal.SIGHUP, ignored)
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def frozen_near(steps, launch, *arguments):
    """A command that has stopped itself a moment after this step, so that it cannot get ahead of the test."""
    process = launch(*arguments, command=[sys.executable, "-c", FREEZES, str(steps)])
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
    return process


def engines_of(process):
    return [child for child in process.children(recursive=True) if child.name() == "vizdoom"]


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def resume(path, **options):
    return doomq.resume(path, progress=False, report=False, **options)


@pytest.mark.parametrize("settings", [RECURRENT, PRIORITIZED], ids=["recurrent", "prioritized"])
def test_sigkill_at_random_moments_changes_nothing_and_leaves_nothing(settings, launch, unbroken, tmp_path):
    rng, out = random.Random(len(settings)), tmp_path / "run"
    # These runs write a checkpoint every round, so a kill often lands in mid-write.
    arguments = "train", "defend_the_center", "--steps", STEPS, "--out", out, *as_flags(settings)
    process = frozen_near(rng.randrange(32, 500), launch, *arguments)
    for last in (False, True):
        family, engines = process.children(recursive=True), [engine.cmdline() for engine in engines_of(process)]
        # The second time the workers die too, as under `pkill -9 python`.
        for victim in [process, *(process.children() if last else [])]:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        process.wait()
        wait_until(lambda family=family: all(map(gone, family)), seconds=20)
        instances = [arguments[arguments.index("+viz_instance_id") + 1] for arguments in engines]
        assert instances and not [file for name in instances[:2] for file in Path("/dev/shm").glob(f"*{name}")]
        if not last:
            process = frozen_near(rng.randrange(800, 1100), launch, "resume", out)
    resume(out)
    assert outcome(out) == outcome(unbroken if settings is RECURRENT else unbroken_run(settings, tmp_path / "other"))
    assert not list(Path().iterdir())


def test_killed_and_frozen_engines_and_workers_are_replaced(unbroken, tmp_path, caplog):
    Path("_vizdoom.cfg").write_text("living_reward = 1000")
    Path("doom2.wad").write_text("not a wad")
    others, harmed = psutil.Process().children(), []

    def harm(row):
        """Between two rounds, so that the run cannot get ahead of the test."""
        if row["steps"] < (600 if harmed else 100) or len(harmed) > 2:
            return
        workers = [child for child in psutil.Process().children() if child not in others and engines_of(child)]
        if not harmed:
            harmed.extend(engine for worker in workers for engine in engines_of(worker))
            harmed[0].kill(), harmed[1].suspend()
        else:
            harmed.append(workers[0])
            workers[0].kill()

    run = quietly("defend_the_center", settings=RECURRENT, steps=STEPS, out=tmp_path / "run", callback=harm).run
    assert outcome(run) == outcome(unbroken) and len(harmed) == 3 and all(map(gone, harmed))
    assert "an engine died or froze" in caplog.text and "a worker process died" in caplog.text
    assert sorted(path.name for path in Path().iterdir()) == ["_vizdoom.cfg", "doom2.wad"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_live_run_refuses_a_second_process_and_a_signal_saves_it(number, launch, tmp_path):
    out = tmp_path / "my run"
    process = launch("train", "basic", "--steps", 10**6, "--out", out, *as_flags(SMALL))
    wait_until(lambda: RunFolder(out).read_metrics())
    with pytest.raises(doomq.InputError, match="is live"):
        resume(out)
    process.send_signal(number)
    message = process.communicate()[1]
    assert process.returncode == 128 + number and f"doomq resume '{out}'" in message and "Traceback" not in message
    info = RunFolder(out).info()
    assert info["status"] == "interrupted" and RunFolder(out).checkpoints() == [
        RunFolder(out).checkpoint(info["steps"])
    ]


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(copy, unbroken, caplog):
    copy.update_info(status="running")
    flip_a_bit(copy.checkpoints()[0])
    resume(copy.path)
    assert "trying the checkpoint before it" in caplog.text and outcome(copy.path) == outcome(unbroken)


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, Path.unlink, lambda path: path.write_bytes(b"")])
def test_no_whole_checkpoint_is_an_error_and_never_a_fresh_start(copy, unbroken, damage):
    for path in copy.checkpoints():
        damage(path)
    with pytest.raises(doomq.RunError, match="no whole checkpoint"):
        resume(copy.path, steps=2000)
    assert outcome(copy.path) == outcome(unbroken)


@pytest.mark.parametrize("name", ["agent.safetensors", "run.json"])
def test_a_damaged_file_is_named(copy, name):
    truncate(copy.path / name)
    done = run_doomq("eval", copy.path)
    assert done.returncode == 2 and f"{name} is damaged" in done.stderr


def test_a_recipe_that_has_lost_its_last_lines_is_not_filled_with_defaults(copy):
    file = copy.path / "recipe.toml"
    file.write_bytes(file.read_bytes().partition(b"[shaping_fall]")[0])
    with pytest.raises(doomq.InputError, match="damaged: it lacks hints, shaping_fall"):
        resume(copy.path, steps=2000)


def test_a_full_disk_stops_the_run_with_its_checkpoints_intact(copy, monkeypatch):
    before, fsync = [path.read_bytes() for path in copy.checkpoints()], os.fsync

    def full(descriptor):
        if os.fstat(descriptor).st_size > len(before[0]) * 0.9:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(doomq.RunError, match=r"No space left on device.*doomq resume"):
        resume(copy.path, steps=2000)
    assert [path.read_bytes() for path in copy.checkpoints()] == before and not list(copy.path.glob(".*partial"))


def test_a_loss_that_is_not_finite_stops_the_run_before_it_replaces_good_weights(copy):
    reckless = {"learning_rate": 1e30, "weight_decay": 0.0, "checkpoint_seconds": 45.0}
    copy.write_recipe(copy.recipe().model_copy(update=reckless))
    before = copy.agent.read_bytes()
    with pytest.raises(doomq.RunError, match="no longer finite"):
        resume(copy.path, steps=2000)
    assert copy.agent.read_bytes() == before and copy.info()["status"] == "failed"


def test_extending_on_another_core_count_carries_on_and_says_so(copy, caplog):
    with pytest.raises(doomq.InputError, match="already taken 1,500"):
        resume(copy.path, steps=100)
    cores = os.sched_getaffinity(0)
    with doomq.machine.pinned([min(cores)]):
        run = resume(copy.path, steps=1700)
    assert (run.steps, run.updates, copy.recipe().steps) == (1700, (1700 - 32) // 16, 1700)
    assert ("it will differ" in caplog.text) == (len(cores) > 1) and "redrawn frames" not in caplog.text


def test_an_episode_that_kills_its_engine_twice_is_dropped_from_an_evaluation(tmp_path, monkeypatch, caplog):
    (tmp_path / "sitecustomize.py").write_text(
        "from doomq.env.env import Env\n"
        "press = Env._press\n"
        "def deadly(env, action):\n"
        "    if 10**9 <= env.seed < 2 * 10**9 and env.seed % 2: env.engine.kill()\n"
        "    return press(env, action)\n"
        "Env._press = deadly\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    rows = []
    doomq.train("basic", settings=SMALL | {"epochs": 1}, steps=16, report=False, callback=rows.append)
    assert (rows[-1]["kind"], rows[-1]["episodes"]) == ("test", 1) and "dropping it" in caplog.text


def test_two_runs_side_by_side_from_threads_of_a_plain_script(tmp_path):
    script = f"""
import doomq, threading
train = lambda: doomq.train("basic", settings={SMALL}, steps=100, report=False)
other = threading.Thread(target=train)
other.start(), train(), other.join()
"""
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=300)
    assert [RunFolder(path).info()["status"] for path in Path("runs").iterdir()] == ["finished"] * 2


def test_a_frozen_worker_is_replaced_and_the_run_ends_the_same(caplog):
    def freeze(row):
        if row["steps"] > 100 and not frozen:
            frozen.extend(own for own in psutil.Process().children() if "doomq.workers.worker" in own.cmdline())
            frozen[0].suspend()

    frozen, options = [], {"settings": SMALL | {"engine_deadline": 2}, "steps": 300}
    run = quietly("basic", **options, callback=freeze)
    assert "died or froze" in caplog.text and not frozen[0].is_running()
    assert outcome(run.run) == outcome(quietly("basic", **options).run)
