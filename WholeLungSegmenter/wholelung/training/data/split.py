"""The division of patients into the train, validation and test splits."""

import hashlib
from collections.abc import Mapping, Sequence

from ...errors import InputError
from ...options import SPLITS

# The paper holds out 20 of its 140 patients for validation, and 20 for the test.
_HELD_OUT_FRACTION = 1 / 7


def sample_splits(patients: Sequence[Sequence[str]], seed: int) -> dict[str, str]:
    """Return a random split for each case name. Each item of `patients` lists the case names of one patient."""
    check_patient_count(len(patients))

    def compute_sort_key(names: Sequence[str]) -> bytes:
        # A hash gives the same order with every numpy. An X-ray's directory prefix is no part of it.
        return hashlib.sha256(repr((seed, names[0].rpartition("/")[2])).encode()).digest()

    held_out_count = max(1, round(len(patients) * _HELD_OUT_FRACTION))
    train_count = len(patients) - 2 * held_out_count
    splits = ["test"] * held_out_count + ["validation"] * held_out_count + ["train"] * train_count
    shuffled_patients = sorted(patients, key=compute_sort_key)
    return {name: split for names, split in zip(shuffled_patients, splits, strict=True) for name in names}


def propagate_splits(patients: Sequence[Sequence[str]], known_splits: Mapping[str, str]) -> dict[str, str]:
    """Return `known_splits`, by case name, extended to all other cases of the same patients.

    Raises:
        InputError: If one patient has cases in two splits.
    """
    splits: dict[str, str] = {}
    for names in patients:
        names_by_split = {known_splits[name]: name for name in reversed(names) if name in known_splits}
        if len(names_by_split) > 1:
            assignments = " and ".join(sorted(f"{name} in {split}" for split, name in names_by_split.items()))
            raise InputError(f"cases.csv puts {assignments}, but they are scans of one patient or copies of one image.")
        for split in names_by_split:
            splits |= dict.fromkeys(names, split)
    return splits


def check_patient_count(patient_count: int) -> None:
    """Raise InputError unless there is a patient for each split."""
    if patient_count < len(SPLITS):
        raise InputError(
            f"Too few patients: training needs at least {len(SPLITS)}, one each to train, validate and test on, "
            f"and the data has {patient_count} that can be used."
        )
