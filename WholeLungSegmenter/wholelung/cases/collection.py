"""The cases of a batch or a training run: discovered, registered, and matched with their masks."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..utils.progress import LogEvent, ProgressCallback
from .discovery import discover_cases
from .input_case import InputCase
from .manifest import find_manifest
from .mask_matching import attach_masks
from .pseudonyms import compute_patient_pseudonym
from .registry import register_inputs

Inputs = Iterable[str | Path | InputCase]


def collect_cases(inputs: Inputs, mask_directory: Path | None, progress: ProgressCallback) -> list[InputCase]:
    """Return the cases in any mix of files, directories and in-memory cases.

    Raises:
        InputError: If there is no input, or no mask in `mask_directory` matches a case.
    """
    cases = discover_cases(inputs, progress, mask_directory)
    if not cases:
        raise InputError("inputs must name at least one file or directory, got none.")
    if mask_directory:
        cases = attach_masks(cases, mask_directory, progress)
    register_inputs(cases)
    return cases


def attach_manifest_patients(cases: list[InputCase], inputs: Inputs, progress: ProgressCallback) -> list[InputCase]:
    """Give each case without a patient the one that the manifest of its input directory lists."""
    for item in inputs:
        directory = None if isinstance(item, InputCase) else Path(item).expanduser()
        if not (directory and directory.is_dir()):
            continue
        try:
            entries = find_manifest(directory, progress)
        except (InputError, OSError) as error:
            progress(LogEvent(f"No patients are read from the manifest. {error}"))
            continue
        cases = [
            replace(case, patient_pseudonym=compute_patient_pseudonym(entries[case.name].patient))
            if case.name in entries and not case.patient_pseudonym
            else case
            for case in cases
        ]
    return cases
