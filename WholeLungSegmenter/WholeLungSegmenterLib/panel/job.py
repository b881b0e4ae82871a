"""One run of wholelung.worker in a child process. Python threads would starve under Qt's event loop."""

import logging
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import qt
from slicer.i18n import tr as _

from wholelung.api import Event, lock_directory
from wholelung.api.studies import JobFailedEvent, JobFinishedEvent, JobRequest, decode_event, write_job_request

from .forms import MODULE_DIRECTORY

logger = logging.getLogger(__name__)

_STOP_TIMEOUT_MS = 1500


class JobCancelledEvent(Event):
    """The last event of a job that the user cancelled."""


class Job:
    """A child process and its private directory.

    Args:
        buildRequest: Returns the request, and may write input files to the directory that it receives.
        onEvent: Its last event is a JobFinishedEvent, a JobFailedEvent or a JobCancelledEvent.
    """

    def __init__(self, buildRequest: Callable[[Path], JobRequest], onEvent: Callable[[Event], None]) -> None:
        self._onEvent = onEvent
        self._lastEvent: Event | None = None
        with ExitStack() as resources:
            self._directory = Path(resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            write_job_request(self._directory, buildRequest(self._directory))
            self._lock = resources.enter_context(ExitStack())
            self._lock.enter_context(lock_directory(self._directory))
            self._resources = resources.pop_all()
        self._process = qt.QProcess()
        self._process.setWorkingDirectory(str(MODULE_DIRECTORY))
        self._process.connect("readyReadStandardOutput()", self._readEvents)
        self._process.connect("stateChanged(QProcess::ProcessState)", self._onStateChanged)

    def start(self) -> None:
        """Start the child process."""
        self._process.start(sys.executable, ["-X", "utf8", "-m", "wholelung.worker", str(self._directory)])

    def cancel(self) -> None:
        """Release the lock, which ends the worker. Killing the process would end only Slicer's Python launcher."""
        self._lastEvent = self._lastEvent or JobCancelledEvent(_("Cancelled."))
        self._lock.close()
        if not self._process.waitForFinished(_STOP_TIMEOUT_MS):
            self._process.kill()
            self._process.waitForFinished(_STOP_TIMEOUT_MS)

    def _readEvents(self) -> None:
        while self._process.canReadLine():
            event = decode_event(self._process.readLine().data())
            if isinstance(event, JobFinishedEvent | JobFailedEvent):
                self._lastEvent = event
            elif event:
                self._onEvent(event)

    def _onStateChanged(self, state: int) -> None:
        if state != qt.QProcess.NotRunning:
            return
        self._readEvents()
        self._resources.close()
        errorOutput = self._process.readAllStandardError().data().decode(errors="replace").strip()
        if errorOutput:
            logger.info("The worker's standard error:\n%s", errorOutput)
        message = _("The job stopped unexpectedly, perhaps for lack of memory. What was finished is kept. {detail}")
        self._onEvent(self._lastEvent or JobFailedEvent(message.format(detail=errorOutput.rpartition("\n")[2]).strip()))
