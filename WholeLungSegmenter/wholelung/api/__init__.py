"""The facade that the Slicer layer imports. It imports no other module of the core.

This module needs only the standard library, so Slicer can import it at start-up. `api.imaging` adds one image's
pipeline, `api.studies` batches and training, and `api.reports` the study report. None of them imports torch.
"""

from .. import SAMPLE_CT
from ..errors import InputError, OutdatedTableError, WholeLungError, check_format_version
from ..file_names import REPORT_FILE, TABLE_FILE
from ..options import (
    DEFAULT_MARGIN_MM,
    DEVICES,
    EXPORT_FORMATS,
    LABEL_METHODS,
    MAX_MARGIN_MM,
    PRESET_NAMES,
    SPLITS,
    VIEWS,
    check_margin,
)
from ..results import colours
from ..utils.dependencies import has_torch, require_torch
from ..utils.filesystem import check_writable, get_user_directory, lock_directory, write_atomically
from ..utils.progress import EpochEvent, Event, LogEvent, ProgressCallback, format_duration, ignore_progress
