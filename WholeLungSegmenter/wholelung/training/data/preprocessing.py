"""From input cases to case files, each computed once and kept in the user's cache."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ... import __version__
from ...cases.input_case import InputCase
from ...cases.pseudonyms import compute_short_hash
from ...errors import InputError
from ...image.hashing import compute_content_hash
from ...image.xray import XRay
from ...reference.examination import examine_ct
from ...reference.labeller import get_label_version
from ...reference.mask_values import select_xray_lung_values
from ...reference.user_mask import build_xray_label
from ...utils.progress import LogEvent, ProgressCallback, ProgressTracker
from ..config import TrainingPreset
from .cache import open_cache_directory
from .case_file import FORMAT_VERSION, PreprocessedCase, read_content_hash, write_ct_file, write_xray_file
from .real_images import reduce_xray
from .real_scouts import preprocess_scout
from .slabs import build_negative_views, build_slabs

# Each worker holds a whole CT in memory.
_MAX_WORKER_COUNT = 4


def preprocess_cases(
    input_cases: Sequence[InputCase],
    modality: str,
    preset: TrainingPreset,
    progress: ProgressCallback,
    paired_cts: Mapping[InputCase, Sequence[InputCase]] | None = None,
) -> list[PreprocessedCase]:
    """Preprocess `input_cases` in parallel. A case that cannot be used is reported and omitted.

    Args:
        modality: What every case must be: "ct", "xray" for a real X-ray with a mask, or "scout".
        paired_cts: For each scout, the CTs that may label it.
    """
    cache_directory = open_cache_directory()
    tracker = ProgressTracker(len(input_cases))
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKER_COUNT))

    def preprocess_case(input_case: InputCase) -> PreprocessedCase:
        return _get_or_build_case(
            input_case, modality, preset, cache_directory, paired_cts[input_case] if paired_cts else ()
        )

    cases = []
    try:
        futures = {case: pool.submit(preprocess_case, case) for case in input_cases if not case.is_in_memory}
        for done_count, input_case in enumerate(input_cases, start=1):
            try:
                cases.append(futures[input_case].result() if input_case in futures else preprocess_case(input_case))
            except InputError as error:
                progress(LogEvent(f"{input_case.name} is left out. {error}"))
            else:
                progress(tracker.build_step_event(f"Prepared {input_case.name}", done_count))
    finally:
        pool.shutdown(cancel_futures=True)
    return cases


def _get_or_build_case(
    input_case: InputCase,
    modality: str,
    preset: TrainingPreset,
    cache_directory: Path,
    ct_cases: Sequence[InputCase] = (),
) -> PreprocessedCase:
    spec = preset.spec
    settings = (modality, preset.label_method, spec.projection if spec.is_for_ray_sums else "drr", spec.view)
    fingerprints = [case.fingerprint for case in (input_case, *ct_cases)]
    key = compute_short_hash(repr((__version__, FORMAT_VERSION, get_label_version(), *fingerprints, settings)))
    path = cache_directory / f"{key}.npz"
    try:
        content_hash = read_content_hash(path)
        os.utime(path)  # Eviction goes by the time of the last use.
    except (InputError, OSError):
        if modality == "ct":
            _preprocess_ct(input_case, preset, path)
        elif modality == "scout":
            preprocess_scout(input_case, ct_cases, path)
        else:
            _preprocess_xray(input_case, path)
        content_hash = read_content_hash(path)
    return PreprocessedCase(input_case.name, modality, path, content_hash, study_pseudonym=input_case.study_pseudonym)


def _preprocess_ct(input_case: InputCase, preset: TrainingPreset, path: Path) -> None:
    spec = preset.spec
    ct = input_case.read_ct()
    examination, anatomy = examine_ct(ct, preset.label_method, input_case.read_mask(), spec.view, spec.projection)
    slabs, slab_depth_mm = build_slabs(examination, anatomy, None if spec.is_for_ray_sums else ct)
    negative_views = np.empty(0) if spec.is_for_ray_sums else build_negative_views(anatomy, spec.view)
    write_ct_file(path, examination, slabs, slab_depth_mm, negative_views)


def _preprocess_xray(input_case: InputCase, path: Path) -> None:
    xray = input_case.read_scan()
    if not isinstance(xray, XRay):
        raise InputError("The input is a CT, but an X-ray is required.")
    user_mask = input_case.read_mask()
    if user_mask is None:
        raise InputError("It has no mask.")
    if not np.ptp(xray.pixels):
        raise InputError("The image is blank.")
    pixels, label = reduce_xray(xray.pixels, build_xray_label(select_xray_lung_values(user_mask), xray))
    if not label.any():
        raise InputError("The mask covers almost no pixels.")
    write_xray_file(path, pixels, label, compute_content_hash(xray.pixels))
