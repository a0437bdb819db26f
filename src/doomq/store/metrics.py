"""metrics.jsonl, and the TensorBoard events that mirror it."""

import json
import os
import time
from typing import Any, Self

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from doomq.files import write_atomically
from doomq.store.folder import RunFolder

_UNPLOTTED = {"kind", "steps", "seed", "std", "episodes"}


class Metrics:
    def __init__(self, folder: RunFolder, kept_bytes: int) -> None:
        """Open for appending, after dropping whatever was logged since the checkpoint."""
        folder.refuse_links()
        kept = folder.metrics.read_bytes()[:kept_bytes] if folder.metrics.exists() else b""
        # Not cut in place: a copy of the run may share the file through a hard link.
        write_atomically(folder.metrics, kept[: kept.rfind(b"\n") + 1])
        self._file = folder.metrics.open("ab")
        for stale in folder.path.glob("events.out.tfevents.*.doomq"):
            stale.unlink()
        self._events = RecordWriter((folder.path / f"events.out.tfevents.{int(time.time())}.doomq").open("xb"))
        self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        self._episode_step = 0
        for row in folder.read_metrics():
            self._plot(row)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._file.close()
        finally:
            self._events.close()

    def write(self, row: dict[str, Any]) -> None:
        self._file.write(json.dumps(row).encode() + b"\n")
        self._plot(row)
        if row["kind"] != "episode":
            self._file.flush()
            self._events.flush()

    def sync(self) -> int:
        """Put everything on the disk, and return its length."""
        self._file.flush()
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def _plot(self, row: dict[str, Any]) -> None:
        numbers = {**row, **row.get("mean", {}), **{f"loss/{k}": v for k, v in row.get("losses", {}).items()}}
        values = [
            Summary.Value(tag=f"{row['kind']}/{name}", simple_value=value)
            for name, value in numbers.items()
            if name not in _UNPLOTTED and isinstance(value, int | float)
        ]
        step = row["steps"]
        if row["kind"] == "episode":  # TensorBoard keeps one point a step, and several can end in one round
            step = self._episode_step = max(step, self._episode_step + 1)
        event = Event(wall_time=time.time(), step=step, summary=Summary(value=values))
        self._events.write(event.SerializeToString())
