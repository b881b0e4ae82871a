"""scipy's subpackages, each imported on first use, as in `lazy_scipy.ndimage.sobel(image)`.

They take longer to import than all else that a command needs to find its results up to date. scipy's own lazy loading
is not used, because its subpackages import each other, and two threads could then see one of them half initialised.
"""

import importlib
import threading
from typing import Any

_MODULE_NAMES = {
    "csgraph": "scipy.sparse.csgraph",
    "ndimage": "scipy.ndimage",
    "sparse": "scipy.sparse",
    "spatial": "scipy.spatial",
    "special": "scipy.special",
    "transform": "scipy.spatial.transform",
}
_IMPORT_LOCK = threading.Lock()


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _IMPORT_LOCK:
        return globals().setdefault(name, importlib.import_module(_MODULE_NAMES[name]))
