"""metrics.jsonl, and the TensorBoard events that are made from it."""

import contextlib
import json
import os
import struct
import time
from pathlib import Path
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.hparams import plugin_data_pb2

from nfq.base import files
from nfq.config.keys import as_text
from nfq.run import folder
from nfq.training.records import Record

FLUSH_SECONDS = 2
LINES_AT_ONCE = 5000  # of a resumed run, whose events wait in memory


class Curves:
    """Starts from the first `size` bytes of the run's metrics: those that its checkpoint covers.

    A SummaryWriter would cost an import of torch, and a thread and an open file for each seed.
    """

    def __init__(self, run: Path, seeds: range, settings: dict[str, Any], size: int = 0) -> None:
        self.path = run / folder.METRICS
        self.size = 0
        self.lines: list[bytes] = []
        self.events: dict[int, bytearray] = {}
        self.event_files: dict[int, Path] = {}
        self.flushed = time.monotonic()
        with files.writing(run):
            for seed in seeds:
                directory = folder.seed_dir(run, seed)
                directory.mkdir(exist_ok=True)
                for old in directory.glob("events.out.tfevents.*"):
                    os.truncate(old, 0)  # TensorBoard never moves on from a file that is deleted
                self.event_files[seed] = directory / f"events.out.tfevents.{time.time():.6f}.nfq"
                first_events = _first_events({**settings, "seed": seed})
                self.events[seed] = bytearray().join(map(_framed, first_events))
            self.path.touch()
        self._keep_sound_lines(size)

    def _keep_sound_lines(self, size: int) -> None:
        with files.atomic(self.path, durable=size > 0) as kept, open(self.path, "rb") as old:
            for number, line in enumerate(old, 1):
                if old.tell() > size or not line.endswith(b"\n"):
                    break
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    self._add_event(json.loads(line))
                    self.size += kept.write(line)
                if number % LINES_AT_ONCE == 0:
                    self._flush_events()

    def add(self, records: list[Record]) -> None:
        for record in records:
            record = {**record, "wall_time": time.time()}
            self.lines.append(json.dumps(record).encode() + b"\n")
            self.size += len(self.lines[-1])
            self._add_event(record)
        if time.monotonic() > self.flushed + FLUSH_SECONDS:
            with contextlib.suppress(files.FileInUse):  # the lines wait for the next flush
                self.flush()

    def flush(self, durable: bool = False) -> None:
        with files.writing(self.path), open(self.path, "r+b") as file:
            pending = b"".join(self.lines)
            file.seek(self.size - len(pending))  # over whatever a failed flush has left
            file.write(pending)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        self.lines.clear()
        self._flush_events()
        self.flushed = time.monotonic()

    def _add_event(self, record: Record) -> None:
        self.events[record["seed"]] += _framed(_event(record))

    def _flush_events(self) -> None:
        for seed, events in self.events.items():
            if events:
                path = self.event_files[seed]
                with files.writing(path), open(path, "ab") as file:
                    file.write(events)
                events.clear()


def _framed(event: Event) -> bytes:
    """As a TFRecord. TensorBoard's own writer sums in Python, for a fifth of a 100-seed run."""
    data = event.SerializeToString()
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _event(record: Record) -> Event:
    event = Event(wall_time=record["wall_time"], step=record["step"])
    for tag, value in record.items():
        is_repeated = tag.startswith("eval/") and "eval_from" in record
        if "/" in tag and not is_repeated:
            event.summary.value.add(tag=tag, simple_value=value)
    return event


def _first_events(settings: dict[str, Any]) -> list[Event]:
    now, data = time.time(), plugin_data_pb2.HParamsPluginData()
    for key, value in settings.items():
        cell = data.session_start_info.hparams[key]
        if isinstance(value, int | float) and not isinstance(value, bool):
            cell.number_value = value
        else:
            cell.string_value = as_text(value).encode(errors="replace")  # a path need not be UTF-8
    hparams = Event(wall_time=now)
    plugin = hparams.summary.value.add(tag="_hparams_/session_start_info").metadata.plugin_data
    plugin.plugin_name, plugin.content = "hparams", data.SerializeToString()
    # START at step 0 makes a running TensorBoard forget what it read before a resume.
    start = Event(wall_time=now, session_log=SessionLog(status=SessionLog.START))
    return [Event(wall_time=now, file_version="brain.Event:2"), start, hparams]
