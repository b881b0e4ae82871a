"""The facade's values and functions for batches and training."""

from ..cases.builders import build_failed_case
from ..cases.input_case import InputCase
from ..cases.registry import read_input_registry
from ..export.writer import ExportedCase, format_export_summary
from ..jobs import BatchRequest, ExportRequest, PreprocessingRequest, ResumeRequest, TrainingRequest, export_case
from ..results.batch import BatchOptions, CaseEvent, format_batch_summary
from ..results.case_files import read_case_images, read_case_lungs
from ..results.corrections import get_case_warnings
from ..results.decisions import ACCEPTED, EXCLUDED
from ..results.directory import read_case_record, read_results
from ..results.overlay import render_overlay
from ..results.review import (
    reset_correction,
    save_decision,
    save_label_correction,
    save_lungs_correction,
    update_results_table,
)
from ..results.sources import find_source_case, is_source_scan
from ..training.config import TrainingConfig
from ..training.data.dataset import DatasetEntry, SplitEvent
from ..training.run import EXAMPLE_IMAGE_NAME, find_unfinished_run, get_new_run_directory
from ..worker import JobFailedEvent, JobFinishedEvent, JobRequest, decode_event, write_job_request
