"""The events that long-running functions send to their progress callback."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """The base of all events. A package subclasses it for events that carry its own values.

    Attributes:
        message: One line of text for the user.
        done: The number of finished units of work.
        total: The number of all units of work, or 0 for an event that reports no progress.
        seconds_left: The estimated remaining time, if known.
    """

    message: str
    done: int = 0
    total: int = 0
    seconds_left: float | None = None


class LogEvent(Event):
    """A message that belongs in the log."""


class StepEvent(Event):
    """Progress that is too frequent to log. Each one supersedes the last."""


@dataclass(frozen=True, kw_only=True)
class EpochEvent(Event):
    """A finished training epoch. `done` is its number, counted from 1."""

    loss: float
    validation_dsc: float


ProgressCallback = Callable[[Event], None]


def ignore_progress(event: Event) -> None:
    """Discard `event`. This is the default progress callback."""


class ProgressTracker:
    """Estimates the remaining time from the mean duration of the units of work finished since its creation."""

    def __init__(self, total: int, done: int = 0) -> None:
        self.total = total
        self._initial_done = done
        self._start_time_s = time.monotonic()

    def estimate_seconds_left(self, done: int) -> float:
        """Return the time that the remaining `total - done` units of work will take."""
        seconds_per_unit = (time.monotonic() - self._start_time_s) / max(done - self._initial_done, 1)
        return seconds_per_unit * (self.total - done)

    def build_step_event(self, message: str, done: int) -> StepEvent:
        """Return the event for `done` finished units of work."""
        return StepEvent(message, done, self.total, self.estimate_seconds_left(done))


def format_duration(seconds: float) -> str:
    """Return a duration in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
