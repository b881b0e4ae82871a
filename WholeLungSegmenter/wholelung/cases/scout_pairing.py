"""Pairing of scouts with the CTs that were planned on them, from their headers alone."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from .input_case import InputCase
from .pseudonyms import compute_short_hash

# A study has a few reconstructions of a few phases. More candidates mean that an anonymiser gave all files one UID.
_MAX_CANDIDATE_COUNT = 12


def pair_scouts(cases: Iterable[InputCase]) -> dict[InputCase, list[InputCase]]:
    """Return each scout among `cases` with the CTs that may label it, best first. The list may be empty.

    A CT qualifies if it has the scout's frame of reference. If either lacks one, it must have the scout's study, and
    if either lacks that too, the scout's patient and a neighbouring directory. A slab projection never qualifies.
    Headers do not show which CT covers the lungs, nor prove a pair, so `build_scout_reference` checks both.
    """
    cases = list(cases)
    cts_by_key = defaultdict(list)
    for case in cases:
        if case.kind == "ct" and not case.is_derived:
            for key in _list_keys(case):
                cts_by_key[key].append(case)
    pairs = {}
    for scout in cases:
        if scout.is_scout:
            candidate_lists = ([ct for ct in cts_by_key[key] if _is_compatible(scout, ct)] for key in _list_keys(scout))
            pairs[scout] = _sort_candidates(scout, next(filter(None, candidate_lists), []))
    return pairs


def compute_scout_group(scout: InputCase) -> str:
    """Return a pseudonym that the scouts of one study and frame of reference share."""
    identity: list[object] = [scout.study_pseudonym, scout.frame_pseudonym]
    if not any(identity):
        identity = [scout.patient_pseudonym, str(scout.directory or scout.origin)]
    elif scout.directory and not scout.patient_pseudonym:
        # An anonymiser that gives all patients one ID may give them one UID too.
        identity.append(str(scout.directory.parent))
    return f"scouts-{compute_short_hash(repr(identity))}"


def _list_keys(case: InputCase) -> list[Hashable]:
    """Return what a scout and its CT may share, strongest evidence first."""
    keys: list[Hashable] = []
    if case.frame_pseudonym:
        keys += [(case.frame_pseudonym, case.study_pseudonym), case.frame_pseudonym]
    if case.study_pseudonym:
        keys.append(case.study_pseudonym)
    if case.directory:
        keys += [(case.patient_pseudonym, directory) for directory in (case.directory, case.directory.parent)]
    return keys


def _is_compatible(scout: InputCase, ct: InputCase) -> bool:
    """The frame of reference decides, because a scan that is billed as two studies keeps its frame."""
    if scout.frame_pseudonym and ct.frame_pseudonym:
        return scout.frame_pseudonym == ct.frame_pseudonym
    return scout.study_pseudonym == ct.study_pseudonym or not (scout.study_pseudonym and ct.study_pseudonym)


def _sort_candidates(scout: InputCase, cts: list[InputCase]) -> list[InputCase]:
    """Prefer the nearest directory, and then the longest axial scan. Names make the order independent of the input."""
    scout_ancestors = {scout.directory, *scout.directory.parents} if scout.directory else set()

    def get_sort_key(ct: InputCase) -> tuple[int, float, str]:
        shared_count = len(scout_ancestors.intersection([ct.directory, *ct.directory.parents])) if ct.directory else 0
        return -shared_count, -ct.axial_length_mm, ct.name

    return sorted(cts, key=get_sort_key)[:_MAX_CANDIDATE_COUNT]
