"""Runs the warm-up thread under Qt's event loop."""

import gc
from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from ..scene.warm_up import startWarmUp, waitForWarmUp
from .status_line import StatusLine

# The event loop holds the GIL while it is idle, so the thread runs only while the main thread waits for it.
_WAIT_INTERVAL_S = 0.03
# Lets the panel be drawn first.
_START_DELAY_MS = 100


class WarmUpTimer:
    """Starts the warm-up shortly after its creation, and gives it the time between events."""

    def __init__(self, getDevice: Callable[[], str]) -> None:
        self._getDevice = getDevice
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._onTimeout)
        self._timer.start(_START_DELAY_MS)

    def finish(self, statusLine: StatusLine) -> None:
        """Wait for the warm-up with a message. The window is redrawn meanwhile, and the user's input is deferred."""
        startWarmUp(self._getDevice())
        with slicer.util.WaitCursor():
            while not waitForWarmUp(_WAIT_INTERVAL_S):
                statusLine.showMessage(_("Loading PyTorch and the model. This happens once in a session."))
                slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)

    def stop(self) -> None:
        """Wait for a running warm-up, because Python cannot be finalised during an import."""
        self._timer.stop()
        waitForWarmUp()

    def _onTimeout(self) -> None:
        startWarmUp(self._getDevice())
        self._timer.interval = 0
        if waitForWarmUp(_WAIT_INTERVAL_S):
            self._timer.stop()
            gc.collect()  # The thread's imports have made a full collection due, which would delay the first Apply.
