"""One scan range for the scouts of a study."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .case_record import CaseRecord
from .decisions import EXCLUDED


def combine_scout_ranges(records: Iterable[CaseRecord]) -> list[CaseRecord]:
    """Return the records, with the outermost scan range of each scout group as the proposal of all its scouts.

    Each view is another breath, and the lateral one shows the posterior recess best, so the range contains both.
    An excluded scout does not contribute.
    """
    records = list(records)
    ranges_mm: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
    for record in records:
        has_range = record.scan_top_mm is not None and record.scan_bottom_mm is not None
        if record.scout_group and has_range and record.review_status != EXCLUDED:
            ranges_mm[record.scout_group].append((record.scan_top_mm, record.scan_bottom_mm))
    for index, record in enumerate(records):
        if record.scout_group in ranges_mm:
            tops_mm, bottoms_mm = zip(*ranges_mm[record.scout_group], strict=True)
            records[index] = replace(record, proposed_top_mm=max(tops_mm), proposed_bottom_mm=min(bottoms_mm))
        elif record.scout_group:
            records[index] = replace(
                record, proposed_top_mm=record.scan_top_mm, proposed_bottom_mm=record.scan_bottom_mm
            )
    return records
