"""Segmentation of many cases into a results directory, in constant memory."""

import logging
import os
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .. import __version__
from ..cases.collection import Inputs, attach_manifest_patients, collect_cases
from ..cases.input_case import InputCase
from ..cases.scout_pairing import compute_scout_group
from ..errors import NoLungsError, OutputError, WholeLungError
from ..image.xray import XRay
from ..inference.model_selection import ModelSelector
from ..io.images import Scan
from ..io.masks import find_mask_files
from ..options import DEFAULT_MARGIN_MM, check_label_method, check_margin
from ..pipeline import Result, segment_scan
from ..reference.labeller import get_label_version
from ..utils.filesystem import lock_directory
from ..utils.progress import Event, LogEvent, ProgressCallback, ProgressTracker, ignore_progress
from .case_naming import CaseNamer, compute_input_key, get_suffixed_name
from .case_record import CaseRecord, build_case_record
from .directory import ResultsDirectory, is_results_directory
from .scout_labeller import ScoutLabeller, order_scouts_after_cts
from .scout_ranges import combine_scout_ranges

logger = logging.getLogger(__name__)

# Reading a file occupies one core, and each case in progress holds a whole CT in memory.
_MAX_WORKERS = 3
# Rewriting a long table after every case would take quadratic time.
_TABLE_GROWTH_BEFORE_REWRITE = 1.01
_SKIPPED = "skipped"


@dataclass(frozen=True)
class BatchOptions:
    """The settings of a batch.

    Attributes:
        model: A model file. The default is the bundled model for each input.
        masks: A directory of the user's masks.
        view: The default is the view of `model`, or else frontal.
    """

    model: str | None = None
    device: str = "auto"
    label_method: str = "lungs"
    masks: str | None = None
    view: str | None = None
    margin_mm: float = DEFAULT_MARGIN_MM


@dataclass(frozen=True, kw_only=True)
class CaseEvent(Event):
    """A case that has been processed, or that is up to date."""

    record: CaseRecord


def run_batch(
    inputs: Inputs, output_directory: Path, options: BatchOptions, progress: ProgressCallback = ignore_progress
) -> list[CaseRecord]:
    """Process every case that is not up to date in `output_directory`, and return a record for each case.

    Raises:
        WholeLungError: If the options, the model or the directory cannot be used. A case that fails raises nothing.
    """
    check_margin(options.margin_mm)
    models = ModelSelector(options.model, options.device, options.view)
    check_label_method(options.label_method, models.ct_view)
    # Loading a model imports torch, which a batch that is up to date does not need.
    if not is_results_directory(output_directory):
        models.check_models()
    inputs = list(inputs)
    with lock_directory(output_directory):
        cases = collect_cases(inputs, Path(options.masks) if options.masks else None, progress)
        cases = attach_manifest_patients(cases, inputs, progress)
        directory = ResultsDirectory(output_directory, progress)
        _check_inputs_outside_results(cases, directory)
        directory.rescore_edited_cases()
        model_names = models.get_model_names()
        if not all(_matches_settings(record, options, model_names) for record in directory.records.values()):
            models.check_models()  # Results must not be archived in favour of a model that cannot run.
        directory.archive_cases(lambda record: not _matches_settings(record, options, model_names))
        batch = _Batch(cases, directory, models, options)
        if batch.is_up_to_date:
            return batch.run(progress)
        models.check_models()
        device = models.ct_predictor.device
        progress(LogEvent(f"The network runs on {device.description}."))
        records = batch.run(progress)
        if models.ct_predictor.device != device:
            progress(LogEvent(f"The network moved to {models.ct_predictor.device.description}."))
    return records


def format_batch_summary(records: list[CaseRecord]) -> str:
    """Return a sentence that counts the successful cases."""
    return f"{sum(record.is_ok for record in records)} of {len(records)} cases succeeded."


class _IncidentalImageError(Exception):
    """An image among CTs that shows no chest."""


class _Batch:
    def __init__(
        self, cases: list[InputCase], directory: ResultsDirectory, models: ModelSelector, options: BatchOptions
    ) -> None:
        self._cases = cases
        self._directory = directory
        self._models = models
        self._options = options
        self._namer = CaseNamer(directory, cases)
        self._records: dict[InputCase, CaseRecord] = {}
        self._labeller = ScoutLabeller(cases, self._records, directory.path)
        self._find_up_to_date_records()

    @property
    def is_up_to_date(self) -> bool:
        return len(self._records) == len(self._cases)

    def run(self, progress: ProgressCallback) -> list[CaseRecord]:
        total = len(self._cases)
        if self._records:
            progress(LogEvent(f"{len(self._records)} of {total} cases are up to date."))
        for done, record in enumerate(self._records.values(), start=1):
            progress(CaseEvent(_format_case_summary(record), done, total, record=record))

        pending_cases = [case for case in self._cases if case not in self._records]
        pending_pairs = {scout: cts for scout, cts in self._labeller.pairs.items() if scout not in self._records}
        pending_cases = order_scouts_after_cts(pending_cases, pending_pairs, delay=_MAX_WORKERS - 1)
        written_count = self._write_table()
        tracker = ProgressTracker(total, len(self._records))
        outcomes = _map_in_order(self._process_case, pending_cases, pending_pairs)
        try:
            for done, (case, record) in enumerate(outcomes, start=len(self._records) + 1):
                if record.status == _SKIPPED:
                    progress(LogEvent(f"Skipped {record.case}, which lies among CTs. {record.message}"))
                    continue
                self._records[case] = record
                if len(self._directory.records) > _TABLE_GROWTH_BEFORE_REWRITE * written_count:
                    written_count = self._write_table()
                seconds_left = tracker.estimate_seconds_left(done)
                progress(CaseEvent(_format_case_summary(record), done, total, seconds_left, record=record))
        finally:
            outcomes.close()
            if pending_cases:
                self._write_table()
        return combine_scout_ranges(self._get_records())

    def _find_up_to_date_records(self) -> None:
        # A scout's fingerprint depends on the records of its CTs, so those come first.
        for case in sorted(self._cases, key=lambda case: case.is_scout):
            name = self._namer.get_name(case)
            record = self._directory.find_up_to_date_record(
                name, compute_input_key(case), self._labeller.compute_fingerprint(case)
            )
            # A CT that failed is tried again, and may then label a scout that has no label.
            has_pending_ct = any(ct not in self._records for ct in self._labeller.pairs.get(case, ()))
            if record and (record.reference_case or not has_pending_ct):
                self._records[case] = record
                self._labeller.release_cts(case)

    def _get_records(self) -> list[CaseRecord]:
        return [self._records[case] for case in self._cases if case in self._records]

    def _write_table(self) -> int:
        row_count = len(self._directory.records)
        self._directory.write_table(record.case for record in self._get_records())
        return row_count

    def _process_case(self, case: InputCase) -> CaseRecord:
        reference_case = ""
        try:
            scan = case.read_scan()
            result = self._segment_scan(case, scan)
            if isinstance(scan, XRay) and self._labeller.pairs.get(case):
                result, reference_case = self._labeller.label_scout(case, scan, result)
        except _IncidentalImageError as error:
            return CaseRecord(case.name, _SKIPPED, str(error))
        except WholeLungError as error:
            return self._record_failure(case, str(error))
        except MemoryError:
            return self._record_failure(case, "There is not enough memory for this scan.")
        except Exception as error:  # One scan that exposes a bug must not end the batch.
            logger.exception("Unexpected error in case %s", case.name)
            return self._record_failure(case, f"Unexpected {type(error).__name__}. The log has the traceback.")
        finally:
            self._labeller.release_cts(case)
        name = self._namer.get_name(case, result.content_hash)
        record = build_case_record(name, result, self._options.margin_mm, case=case, reference_case=reference_case)
        record = self._directory.save_case(
            record, result, scan, compute_input_key(case), self._labeller.compute_fingerprint(case)
        )
        self._directory.remove_failure(get_suffixed_name(case))
        self._labeller.add_ct(case, record, result)
        return record

    def _segment_scan(self, case: InputCase, scan: Scan) -> Result:
        label_method = self._options.label_method
        try:
            return segment_scan(scan, self._models, label_method, case.read_mask(), case.patient_pseudonym)
        except NoLungsError as error:
            if case.is_incidental and not self._labeller.covers_ct_lungs(case, scan):
                raise _IncidentalImageError(str(error)) from error
            raise

    def _record_failure(self, case: InputCase, cause: str) -> CaseRecord:
        model = (self._models.get_predictor(case.kind) if case.is_scout else self._models.ct_predictor).model
        record = CaseRecord(self._namer.get_name(case), "failed", cause, model=model.name, view=model.spec.view)
        if case.is_scout:
            record = replace(record, modality="scout", scout_group=compute_scout_group(case))
        if self._directory.add_failure(record):
            return record
        return replace(record, message=f"{cause} Its earlier result is kept.")


def _map_in_order(
    process_case: Callable[[InputCase], CaseRecord],
    cases: list[InputCase],
    prerequisites: Mapping[InputCase, Sequence[InputCase]],
) -> Generator[tuple[InputCase, CaseRecord], None, None]:
    """Process cases on a few threads, each after its earlier `prerequisites` have been yielded.

    A case is processed on the caller's thread if it or a prerequisite is in memory.
    """
    worker_count = min(os.cpu_count() or 1, _MAX_WORKERS)
    in_progress: deque[tuple[InputCase, Future[CaseRecord]]] = deque()

    def wait_for_oldest_case() -> tuple[InputCase, CaseRecord]:
        case, future = in_progress.popleft()
        return case, future.result()

    with ThreadPoolExecutor(worker_count) as pool:
        for case in cases:
            inputs = {case, *prerequisites.get(case, ())}
            is_in_memory = any(item.is_in_memory for item in inputs)
            max_count = 1 if is_in_memory else worker_count
            while len(in_progress) >= max_count or any(item in inputs for item, _ in in_progress):
                yield wait_for_oldest_case()
            if is_in_memory:
                yield case, process_case(case)
            else:
                in_progress.append((case, pool.submit(process_case, case)))
        while in_progress:
            yield wait_for_oldest_case()


def _matches_settings(record: CaseRecord, options: BatchOptions, model_names: list[str]) -> bool:
    return (
        record.version == __version__
        and record.model in (model_names[:1] if record.modality == "ct" else model_names)
        and (record.modality != "ct" or record.label_method in (options.label_method, "own"))
        and record.label_version in (get_label_version(), "")
        and record.margin_mm in (round(options.margin_mm, 2), None)
    )


def _check_inputs_outside_results(cases: list[InputCase], directory: ResultsDirectory) -> None:
    """A case's subdirectory may be rewritten or archived, so it must hold no input or mask."""
    results_path = directory.path.resolve()
    case_names = {*directory.records, *(case.name for case in cases)}
    for case in cases:
        paths = [Path(case.origin), *(find_mask_files(case.mask_path) if case.mask_path else ())]
        for parent in (path.parent.resolve() for path in paths if path.is_absolute()):
            if parent.parent == results_path and parent.name in case_names:
                raise OutputError(
                    f"An input of {case.name} is in {parent}, where results are written. "
                    "Choose another output directory."
                )


def _format_case_summary(record: CaseRecord) -> str:
    if not record.is_ok:
        outcome = "failed"
    elif record.dsc is not None:
        outcome = f"DSC {record.dsc:.3f}"
    else:
        outcome = "edited" if record.confidence is None else f"confidence {record.confidence:.3f}"
    return f"{record.case}: {outcome}. {record.message}".strip()
