"""Long-running work in a child process: `python -m wholelung.worker DIRECTORY`.

The parent pickles a job request into a private directory, and holds the directory's lock for as long as the work is
to continue. Cancelling, quitting and crashing all release the lock, which ends the child. The child prints one event
a line.
"""

import base64
import logging
import os
import pickle
import shutil
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import WholeLungError
from .utils.filesystem import is_directory_locked, write_atomically
from .utils.progress import Event, ProgressCallback

# One of the requests in `wholelung.jobs`.
JobRequest = Callable[[ProgressCallback], Any]

_REQUEST_FILE_NAME = "request.pickle"
# Libraries print to standard output too.
_EVENT_PREFIX = b"wholelung-event:"
_POLL_INTERVAL_S = 0.1


@dataclass(frozen=True, kw_only=True)
class JobFinishedEvent(Event):
    """The last event of a job that succeeded. `result` is the request's return value."""

    result: Any


class JobFailedEvent(Event):
    """The last event of a job that raised WholeLungError."""


def write_job_request(directory: Path, request: JobRequest) -> None:
    """Store `request` for a worker. `directory` must be private to the user."""
    with write_atomically(directory / _REQUEST_FILE_NAME) as temporary_path:
        temporary_path.write_bytes(pickle.dumps(request))


def decode_event(line: bytes) -> Event | None:
    """Return the event in a line of the worker's output, or None for any other line."""
    _, prefix, payload = line.partition(_EVENT_PREFIX)
    return pickle.loads(base64.b64decode(payload)) if prefix else None


def run_job(directory: Path) -> int:
    """Run the request in `directory`, and return the exit status."""
    logging.basicConfig()
    threading.Thread(target=_exit_when_unlocked, args=[directory], daemon=True).start()
    try:
        request: JobRequest = pickle.loads((directory / _REQUEST_FILE_NAME).read_bytes())
        _print_event(JobFinishedEvent("", result=request(_print_event)))
    except WholeLungError as error:
        _print_event(JobFailedEvent(str(error)))
        return 1
    return 0


def _print_event(event: Event) -> None:
    print((_EVENT_PREFIX + base64.b64encode(pickle.dumps(event))).decode(), flush=True)


def _exit_when_unlocked(directory: Path) -> None:
    while is_directory_locked(directory):
        time.sleep(_POLL_INTERVAL_S)
    shutil.rmtree(directory, ignore_errors=True)  # A parent that crashed leaves its copies of the CTs here.
    # Every file is written atomically, so exiting at any point is safe.
    os._exit(1)


if __name__ == "__main__":
    # Events must be pickled as classes of wholelung.worker, not of __main__.
    from wholelung import worker

    sys.exit(worker.run_job(Path(sys.argv[1])))
