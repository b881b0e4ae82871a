"""A tab's status line. Errors appear there too, so no dialog opens."""

from collections.abc import Iterator
from contextlib import contextmanager

import qt
import slicer

from wholelung.api import WholeLungError

# A tint behind the style's own text colour is legible in both light and dark styles.
ERROR_STYLE = "QLabel { background: rgba(213, 60, 0, 70); padding: 5px; border-radius: 3px; }"
WARNING_STYLE = "QLabel { background: rgba(230, 159, 0, 70); padding: 5px; border-radius: 3px; }"


class StatusLine:
    """A label that is hidden while it has no message."""

    def __init__(self, label: qt.QLabel) -> None:
        self._label = label

    def showMessage(self, message: str, *, isError: bool = False) -> None:
        """Replace the message."""
        self._label.text = message
        self._label.visible = bool(message)
        self._label.styleSheet = ERROR_STYLE if isError else ""

    @contextmanager
    def reportErrors(self, *, showsWaitCursor: bool = True) -> Iterator[None]:
        """Run a block, and show the message of any exception. An unexpected one is re-raised.

        Showing the wait cursor processes pending events, so a key's handler would be entered again by the next key.
        """
        self.showMessage("")
        try:
            with slicer.util.WaitCursor(showsWaitCursor), slicer.util.RenderBlocker():
                yield
        except WholeLungError as error:
            self.showMessage(str(error), isError=True)
        except Exception as error:
            self.showMessage(f"{type(error).__name__}: {error}", isError=True)
            raise
