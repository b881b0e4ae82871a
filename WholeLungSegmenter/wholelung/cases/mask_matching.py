"""Matching of the files in a mask directory to cases, by name."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io.images import get_image_stem, get_image_suffix
from ..io.masks import find_mask_files
from ..io.raster import is_raster_file
from ..utils.progress import LogEvent, ProgressCallback
from .input_case import InputCase

_MASK_WORD = r"(?:masks?|seg(?:s|mentations?)?|label(?:s|maps?)?|lungs?|lobes?|gt|total(?:seg)?)"
_MASK_SUFFIX = re.compile(rf"(?:[-_. ]{_MASK_WORD}+)+$")
_MASK_AFFIX = re.compile(rf"^(?:{_MASK_WORD}+[-_. ])+|{_MASK_SUFFIX.pattern}")
_NO_AFFIX = re.compile("^")
# What an image's name adds to that of its mask. nnU-Net numbers its input channels.
_IMAGE_AFFIX = re.compile(r"^(?:image|img|volume|ct)[-_. ]|[-_. ](?:0000|image|img|volume|ct)$")
_MAX_LISTED_NAMES = 10


def attach_masks(cases: list[InputCase], mask_directory: Path, progress: ProgressCallback) -> list[InputCase]:
    """Return the cases with their masks, and log the masks that match no case.

    A mask is an image file, or a subdirectory that `find_mask_files` accepts. Masks that were discovered as cases,
    because they lie beside their images, are removed from the cases.

    Raises:
        InputError: If no mask matches a case, or a match is ambiguous.
    """
    if not mask_directory.is_dir():
        raise InputError(f"The mask directory {mask_directory} does not exist.")
    paths = [path for path in sorted(mask_directory.absolute().iterdir()) if _is_mask(path)]
    matches = _match_names(cases, paths)
    mask_paths = set(matches.values())
    cases = [case for case in cases if Path(case.origin) not in mask_paths]
    origins = {Path(case.origin) for case in cases}
    paths = [path for path in paths if path not in origins]
    if not matches:
        example = f", as {cases[0].name}.nrrd would be" if cases else ""
        raise InputError(f"No mask in {mask_directory} is named after a case{example}.")
    progress(LogEvent(f"{len(matches)} of {len(cases)} cases have a mask in the mask directory."))
    matched_names = set(map(_get_mask_name, matches.values()))
    if unmatched := [path.name for path in paths if _get_mask_name(path) not in matched_names]:
        remainder = f" and {len(unmatched) - _MAX_LISTED_NAMES} more" if len(unmatched) > _MAX_LISTED_NAMES else ""
        progress(LogEvent(f"Masks that match no case: {', '.join(unmatched[:_MAX_LISTED_NAMES])}{remainder}."))
    return [replace(case, mask_path=matches[case.name]) if case.name in matches else case for case in cases]


def _match_names(cases: list[InputCase], paths: list[Path]) -> dict[str, Path]:
    """Match exact names first, and then the remaining names without ever more of their affixes."""
    matches: dict[str, Path] = {}
    for mask_affix, image_affix in (
        (_NO_AFFIX, _NO_AFFIX),
        (_MASK_SUFFIX, _NO_AFFIX),
        (_MASK_AFFIX, _NO_AFFIX),
        (_MASK_AFFIX, _IMAGE_AFFIX),
    ):
        matched_names = set(map(_get_mask_name, matches.values()))
        paths_by_key = defaultdict(list)
        for path in paths:
            if _get_mask_name(path) not in matched_names:
                paths_by_key[mask_affix.sub("", _get_mask_name(path))].append(path)
        for case in cases:
            candidates = paths_by_key[image_affix.sub("", case.name.casefold())]
            candidates = [path for path in candidates if path != Path(case.origin)]
            if candidates and case.name not in matches:
                matches[case.name] = _select_mask(case.name, candidates)
    return matches


def _select_mask(case_name: str, paths: list[Path]) -> Path:
    # A raster file beside another mask of the same case is its preview.
    paths = [path for path in paths if not is_raster_file(path)] or paths
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise InputError(f"{paths[0].parent} holds several masks for {case_name}: {names}. Keep one.")
    return paths[0]


def _is_mask(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    return bool(find_mask_files(path) if path.is_dir() else get_image_suffix(path))


def _get_mask_name(path: Path) -> str:
    return (path.name if path.is_dir() else get_image_stem(path)).casefold()
