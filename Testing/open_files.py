"""Files that cannot be replaced, as while Excel has them open."""

import builtins
import ctypes
import errno
import io
import os
import sys
from contextlib import contextmanager
from unittest import mock

_GENERIC_READ_WRITE = 0xC0000000
_FILE_SHARE_READ = 1


@contextmanager
def hold_open(path):
    """Let others read `path`, but not write, rename or remove it. Outside Windows, the lock is mocked."""
    with (_hold_windows_handle if sys.platform == "win32" else _mock_sharing_violation)(path):
        yield


@contextmanager
def _hold_windows_handle(path):
    create_file = ctypes.windll.kernel32.CreateFileW
    create_file.restype = ctypes.c_ssize_t
    open_existing = 3
    handle = create_file(str(path), _GENERIC_READ_WRITE, _FILE_SHARE_READ, None, open_existing, 0, None)
    assert handle != -1, ctypes.WinError()
    try:
        yield
    finally:
        ctypes.windll.kernel32.CloseHandle(ctypes.c_ssize_t(handle))


@contextmanager
def _mock_sharing_violation(path):
    def wrap_function(function):
        def call_unless_held(*arguments, **options):
            is_read = function is builtins.open and set(arguments[1]) <= set("rbt")
            if str(path) in map(str, arguments) and not is_read:
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            return function(*arguments, **options)

        return call_unless_held

    with (
        mock.patch.multiple(os, **{name: wrap_function(getattr(os, name)) for name in ("replace", "rename", "unlink")}),
        mock.patch.object(io, "open", wrap_function(io.open)),
    ):
        yield
