"""The names of a batch's cases in a results directory that may hold the results of other inputs."""

from ..cases.input_case import InputCase
from ..cases.pseudonyms import compute_short_hash
from .directory import ResultsDirectory

_SUFFIX_LENGTH = 6


def compute_input_key(case: InputCase) -> str:
    """Return the hash by which a stored result is matched with its input."""
    return compute_short_hash(case.origin)


class CaseNamer:
    """An input keeps the name of its stored result. One whose name belongs to another image gets a suffix.

    Names are compared without case, as they are on Windows and macOS.
    """

    def __init__(self, directory: ResultsDirectory, cases: list[InputCase]) -> None:
        input_keys = directory.get_input_keys()
        self._stored_names = {key: name for name, key in input_keys.items()}
        self._stored_records = {name.casefold(): record for name, record in directory.records.items() if record.is_ok}
        batch_keys = set(map(compute_input_key, cases))
        self._claimed_names = {name.casefold() for name, key in input_keys.items() if key in batch_keys}

    def get_name(self, case: InputCase, content_hash: str = "") -> str:
        """Return the case's name. Once the input is read, its `content_hash` identifies a file that has moved."""
        input_key = compute_input_key(case)
        if input_key in self._stored_names:
            return self._stored_names[input_key]
        stored = self._stored_records.get(case.name.casefold())
        if stored is None:
            return case.name
        if stored.content_hash == content_hash and case.name.casefold() not in self._claimed_names:
            return stored.case
        return get_suffixed_name(case)


def get_suffixed_name(case: InputCase) -> str:
    """Return the name that the case gets if its own is taken."""
    return f"{case.name}-{compute_input_key(case)[:_SUFFIX_LENGTH]}"
