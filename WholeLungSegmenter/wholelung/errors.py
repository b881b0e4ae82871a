"""Failures that a user can act on. Every interface shows their message without a traceback."""


class WholeLungError(Exception):
    """A failure whose message names its cause."""


class InputError(WholeLungError):
    """An invalid argument, or an input that is unreadable or is neither a radiograph nor a CT in Hounsfield units."""


class NoLungsError(InputError):
    """A CT or a radiograph that shows no lungs."""


class NewerFormatError(InputError):
    """A file or scene that a newer release wrote."""


class ModelError(WholeLungError):
    """A model that cannot be opened or run."""


class OutputError(WholeLungError):
    """An output directory or file that cannot be written."""


class FileInUseError(OutputError):
    """A file that cannot be replaced or renamed, as on Windows while Excel has it open."""


class OutdatedTableError(OutputError):
    """A decision or correction that is saved, but could not be written into results.csv."""


def check_format_version(
    source: object, version: int, max_version: int, error_type: type[WholeLungError] = NewerFormatError
) -> None:
    """Raise `error_type` if `version`, the format version of the file or scene `source`, exceeds `max_version`."""
    if version > max_version:
        raise error_type(
            f"{source} comes from a newer WholeLungSegmenter: its format_version is {version}, and this release reads "
            f"up to {max_version}. Update the extension to open it."
        )
