"""Writes TensorBoard's logs. Its own writer does so in a thread, which dies with a traceback on a full disk."""

import io
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vlashift.core.errors import require_extra

with require_extra("train"):
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter


class ScalarLog:
    """A new file of TensorBoard's events, in the subfolder `tensorboard`.

    Args:
        out: The training's folder.
        first_step: The step at which this run begins. TensorBoard hides what earlier runs logged from there on.
    """

    def __init__(self, out: Path, first_step: int) -> None:
        self._path = out / "tensorboard" / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._append(step=first_step, file_version="brain.Event:2")
        self._append(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, scalars: Mapping[str, float], step: int) -> None:
        """Log one step's numbers, by name."""
        values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        self._append(step=step, summary=Summary(value=values))

    def _append(self, **fields: Any) -> None:
        """Add one event to the file."""
        record = io.BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), **fields).SerializeToString())
        try:
            with self._path.open("ab") as file:
                file.write(record.getvalue())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None
