"""Loads torch and the bundled model on a background thread, so that the first Apply does not wait for them."""

import gc
import logging
import threading

from wholelung.api import SAMPLE_CT, has_torch

logger = logging.getLogger(__name__)

_thread: threading.Thread | None = None


def startWarmUp(device: str) -> None:
    """Start the thread, unless torch is missing or the thread has been started before."""
    global _thread
    if _thread is None and has_torch():
        _thread = threading.Thread(target=_segmentSample, args=[device], name="WholeLungWarmUp")
        _thread.start()


def waitForWarmUp(timeoutS: float | None = None) -> bool:
    """Release the GIL until the thread has ended or `timeoutS` has passed, and return whether it is not running."""
    if _thread:
        _thread.join(timeoutS)
    return not (_thread and _thread.is_alive())


def _segmentSample(device: str) -> None:
    """A whole segmentation also imports what the core imports lazily, and initialises the device."""
    # A collection on this thread could destroy Qt and VTK objects, which belong to the main thread.
    wasCollecting = gc.isenabled()
    gc.disable()
    try:
        from wholelung.api.imaging import ModelSelector, read_scan, segment_scan

        segment_scan(read_scan(SAMPLE_CT), ModelSelector(None, device))
    except Exception:  # Apply meets the same error, and shows it.
        logger.debug("The warm-up failed.", exc_info=True)
    finally:
        if wasCollecting:
            gc.enable()
