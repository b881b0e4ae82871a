"""The controls for background jobs that the Training and Batch tabs share: progress bar, log and Cancel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from wholelung.api import Event, LogEvent, format_duration, require_torch
from wholelung.api.studies import JobFailedEvent, JobFinishedEvent, JobRequest

from .forms import connectClick
from .job import Job, JobCancelledEvent
from .status_line import StatusLine


class JobView:
    """Runs one job at a time. `onRunningChanged` is called when a job starts and when it ends."""

    def __init__(self, ui: Any, onRunningChanged: Callable[[], None]) -> None:
        self.statusLine = StatusLine(ui.statusLabel)
        self.isRunning = False
        # What to show in messages in place of each case name.
        self.displayNames: dict[str, str] = {}
        self._ui = ui
        self._onRunningChanged = onRunningChanged
        self._job: Job | None = None
        connectClick(ui.cancelButton, self.cancelJob)
        ui.cancelButton.enabled = False

    def startJob(
        self, buildRequest: Callable[[Path], JobRequest], onEvent: Callable[[Event], None], *, needsTorch: bool = True
    ) -> None:
        """Start a job, or show why it cannot start. The first two arguments are those of Job."""

        def handleEvent(event: Event) -> None:
            self._showEvent(event)
            onEvent(event)

        with self.statusLine.reportErrors():
            if needsTorch:
                require_torch()
            self._job = Job(buildRequest, handleEvent)
            self._ui.logView.clear()
            self._ui.logView.visible = False
            self._ui.progressBar.setRange(0, 0)
            self.statusLine.showMessage(_("Starting…"))
            self._setRunning(True)
            self._job.start()

    def cancelJob(self) -> None:
        """Cancel the job, if one is running."""
        if self._job and self.isRunning:
            self._job.cancel()

    def appendToLog(self, message: str) -> None:
        """Add a line to the log, which is hidden while it is empty."""
        self._ui.logView.visible = True
        self._ui.logView.appendPlainText(message)

    def _showEvent(self, event: Event) -> None:
        ui = self._ui
        message = event.message
        for caseName, displayName in self.displayNames.items():
            message = message.replace(caseName, displayName)
        if isinstance(event, LogEvent):
            self.appendToLog(message)
        elif isinstance(event, JobFinishedEvent | JobFailedEvent | JobCancelledEvent):
            self.statusLine.showMessage(message, isError=isinstance(event, JobFailedEvent))
            self._setRunning(False)
        elif event.seconds_left is not None:
            ui.progressBar.setRange(0, event.total)
            ui.progressBar.value = event.done
            ui.progressBar.format = _("%p%, {time} left").format(time=format_duration(event.seconds_left))
            self.statusLine.showMessage(message)

    def _setRunning(self, isRunning: bool) -> None:
        self.isRunning = isRunning
        self._ui.progressBar.visible = isRunning
        self._ui.cancelButton.enabled = isRunning
        self._ui.inputBox.enabled = not isRunning
        self._onRunningChanged()
