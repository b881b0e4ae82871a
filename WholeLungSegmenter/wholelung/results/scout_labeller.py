"""The CTs from which the scouts of a batch get their labels. Each is read once, and kept only while it is needed."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..cases.input_case import InputCase
from ..cases.pseudonyms import compute_short_hash
from ..cases.scout_pairing import pair_scouts
from ..errors import InputError
from ..evaluation.scan_range import get_superior_range_mm
from ..file_names import LUNGS_FILE
from ..image.masks import UserMask
from ..image.xray import XRay
from ..io.images import Scan
from ..pipeline import Result, add_scout_reference, add_unusable_ct_warning, build_reference_from_result, label_volume
from ..reference.scout_label import rank_reference
from ..utils.filesystem import compute_file_digest
from .case_files import read_case_lungs
from .case_record import CaseRecord


class ScoutLabeller:
    """Selects each scout's reference among its CTs. Its methods may run on several threads.

    Args:
        cases: All cases of the batch.
        records: The records of the finished cases, to which the batch keeps adding.
        results_directory: Holds the CTs' corrected lungs.

    Attributes:
        pairs: Each scout, with its CTs in order of preference.
    """

    def __init__(
        self, cases: Sequence[InputCase], records: Mapping[InputCase, CaseRecord], results_directory: Path
    ) -> None:
        self.pairs = pair_scouts(cases)
        self._records = records
        self._results_directory = results_directory
        self._input_fingerprints = {case: case.fingerprint for case in cases}
        self._scout_counts = Counter(ct for cts in self.pairs.values() for ct in cts)
        self._ct_locks = {ct: threading.Lock() for ct in self._scout_counts}
        self._results: dict[InputCase, Result] = {}

    def compute_fingerprint(self, case: InputCase) -> str:
        """Return a case's fingerprint. That of a scout also covers its CTs, their names and their corrected lungs."""
        ct_states = []
        for ct in self.pairs.get(case, ()):
            ct_states.append(self._input_fingerprints[ct])
            if record := self._get_ct_record(ct):
                lungs_path = self._results_directory / record.case / LUNGS_FILE
                ct_states += [record.case, compute_file_digest(lungs_path) if _has_corrected_lungs(record) else ""]
        fingerprint = self._input_fingerprints[case]
        return compute_short_hash(repr((fingerprint, ct_states))) if ct_states else fingerprint

    def add_ct(self, case: InputCase, record: CaseRecord, result: Result) -> None:
        """Keep the result of a case that has just been processed, if it is a CT that a scout needs."""
        if self._scout_counts[case] and result.anatomy and not _has_corrected_lungs(record):
            self._results[case] = result

    def label_scout(self, scout_case: InputCase, scout: XRay, result: Result) -> tuple[Result, str]:
        """Return `result` with the label of the scout's best CT, and that CT's name.

        If none of its CTs can be used, the result gets a warning with the first one's cause, and the name is empty.
        """
        candidates = []
        errors = []
        for ct in self.pairs[scout_case]:
            try:
                reference = build_reference_from_result(scout, self._get_result(ct))
                if not reference.is_aligned and not (ct.frame_pseudonym and scout_case.frame_pseudonym):
                    raise InputError("Neither a frame of reference nor the pixels show that it belongs to the scout.")
            except InputError as error:
                errors.append(str(error))
                continue
            candidates.append((ct, reference))
            if not any(rank_reference(reference)):
                break
        if not candidates:
            return add_unusable_ct_warning(result, errors[0]), ""
        ct, reference = min(candidates, key=lambda candidate: rank_reference(candidate[1]))
        return add_scout_reference(result, reference), self._records[ct].case

    def covers_ct_lungs(self, case: InputCase, scan: Scan) -> bool:
        """Return whether a scout spans the whole lungs of one of its CTs. If so, finding no lungs is a failure."""
        if not isinstance(scan, XRay):
            return False
        records = filter(None, map(self._get_ct_record, self.pairs.get(case, ())))
        top_mm, bottom_mm = get_superior_range_mm(scan.grid.crop_to(scan.find_unpadded_box()))
        return any(
            bottom_mm <= record.lung_bottom_mm and record.lung_top_mm <= top_mm
            for record in records
            if record.lung_top_mm is not None and record.lung_bottom_mm is not None and not record.lung_cut_at
        )

    def release_cts(self, scout_case: InputCase) -> None:
        """Free the CTs that no scout needs, now that `scout_case` is finished."""
        for ct in self.pairs.get(scout_case, ()):
            with self._ct_locks[ct]:
                self._scout_counts[ct] -= 1
                if not self._scout_counts[ct]:
                    self._results.pop(ct, None)

    def _get_result(self, ct: InputCase) -> Result:
        with self._ct_locks[ct]:
            if ct not in self._results:
                self._results[ct] = self._label_stored_ct(ct)
            return self._results[ct]

    def _label_stored_ct(self, ct: InputCase) -> Result:
        """Label a CT again, with its corrected lungs or its 3D mask."""
        record = self._get_ct_record(ct)
        if record is None:
            raise InputError(f"The case {self._records[ct].case} has failed.")
        if _has_corrected_lungs(record):
            lungs = read_case_lungs(self._results_directory, record)
            return label_volume(ct.read_ct(), user_mask=UserMask(lungs, has_sides=True))
        user_mask = ct.read_mask()
        return label_volume(ct.read_ct(), user_mask=user_mask if user_mask and user_mask.is_3d else None)

    def _get_ct_record(self, ct: InputCase) -> CaseRecord | None:
        record = self._records.get(ct)
        return record if record and record.is_ok else None


def order_scouts_after_cts(
    cases: Sequence[InputCase], pairs: Mapping[InputCase, Sequence[InputCase]], delay: int
) -> list[InputCase]:
    """Return `cases` with the CTs of each scout together, and the scout `delay` other cases after the last of them.

    Few CTs are then kept at a time, and a scout seldom waits for one.
    """
    indices = {case: index for index, case in enumerate(cases)}
    ct_indices = {scout: [indices[ct] for ct in cts if ct in indices] for scout, cts in pairs.items()}
    # A scout whose CTs are all up to date follows the other scouts of its first CT.
    first_scout_indices: dict[InputCase, int] = {}
    sort_keys = dict(indices)
    for scout, cts in pairs.items():
        if cts:
            first_index = min(ct_indices[scout], default=first_scout_indices.setdefault(cts[0], indices[scout]))
            for case in (scout, *cts):
                sort_keys[case] = min(sort_keys.get(case, first_index), first_index)
    others = sorted((case for case in cases if not ct_indices.get(case)), key=sort_keys.__getitem__)
    positions: dict[InputCase, float] = {case: index for index, case in enumerate(others)}
    for scout in filter(ct_indices.get, cases):
        positions[scout] = max(positions[cases[index]] for index in ct_indices[scout]) + delay + 0.5
    return sorted(cases, key=positions.__getitem__)


def _has_corrected_lungs(record: CaseRecord) -> bool:
    return "lungs" in record.corrected.split()
