"""Hides from Python the Windows interfaces that Wine 8 lacks."""

import _winapi
import os
import sys


def refuse_symlink(*arguments, **options):
    """Fail as Windows does for an ordinary account. Wine reports success, and creates nothing."""
    raise OSError(0, "A required privilege is not held by the client", None, 1314)


os.symlink = refuse_symlink
sys.modules["_wmi"] = None
del _winapi.CopyFile2
