"""From stored values to Hounsfield units or grey levels: rescale, lookup tables and padding (PS3.3, C.11)."""

from dataclasses import dataclass

import numpy as np

from ..image.components import Components
from .dicom_header import DicomHeader
from .dicom_pixels import PixelData

_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True, eq=False)
class LookupTable:
    """Maps `first_input` to `entries[0]`, and so on. Inputs outside the table get its first or last entry."""

    first_input: int
    entries: np.ndarray

    @classmethod
    def from_header(cls, header: DicomHeader, is_signed: bool, prefix: str = "LUT") -> "LookupTable | None":
        """Return the table in the attributes `prefix`Descriptor and `prefix`Data, or None if they are malformed."""
        descriptor = header.get_numbers(f"{prefix}Descriptor")
        entries = np.array(header.get_numbers(f"{prefix}Data"), np.int64).astype("<u2")
        if len(descriptor) != 3:
            return None
        entry_count = int(descriptor[0]) % 2**16 or 2**16
        if descriptor[2] == 8 and len(entries) == (entry_count + 1) // 2:
            entries = entries.view(np.uint8)
        if len(entries) < entry_count:
            return None
        return cls(_interpret_16_bits(int(descriptor[1]), is_signed), entries[:entry_count])

    @classmethod
    def from_sequence(cls, header: DicomHeader, keyword: str, is_signed: bool) -> "LookupTable | None":
        """Return the first table of the sequence `keyword`, or None."""
        items = header.get_items(keyword)
        return cls.from_header(DicomHeader(items[0]), is_signed) if items else None

    def map_values(self, values: np.ndarray) -> np.ndarray:
        """Return the entry for each of `values`."""
        return self.entries.take(values.astype(np.int64) - self.first_input, mode="clip")


@dataclass(frozen=True, eq=False)
class ValueMapping:
    """What the stored values of a frame mean.

    Attributes:
        slope: RescaleSlope.
        intercept: RescaleIntercept, or None if it is absent.
        lookup_table: The Modality LUT, which replaces the rescale.
        padding_range: The lowest and highest stored value that mark pixels outside the image, or None.
    """

    slope: float
    intercept: float | None
    lookup_table: LookupTable | None
    padding_range: tuple[int, int] | None

    @classmethod
    def from_header(cls, header: DicomHeader, pixel_data: PixelData) -> "ValueMapping":
        """Read the mapping from a frame's header."""
        padding_values = [
            _interpret_16_bits(int(value), pixel_data.is_signed)
            for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")
            for value in header.get_numbers(keyword)[:1]
        ]
        return cls(
            slope=header.get_number("RescaleSlope") or 1.0,
            intercept=header.get_number("RescaleIntercept"),
            lookup_table=LookupTable.from_sequence(header, "ModalityLUTSequence", pixel_data.is_signed),
            padding_range=(min(padding_values), max(padding_values)) if padding_values else None,
        )

    def map_values(self, stored: np.ndarray) -> np.ndarray:
        """Return a new array of modality values: int16 if that holds them exactly, and otherwise float32."""
        if self.lookup_table:
            return _rescale(self.lookup_table.map_values(stored), 1.0, 0.0)
        return _rescale(stored, self.slope, self.intercept or 0.0)

    def find_padding(self, cells: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """Return the boolean [row, column] mask of a frame's padding.

        Padding surrounds the image. Scanners declare values that tissue has too, such as 0, so only the regions that
        touch the frame's border count.

        Args:
            cells: The pixel cells, since a padding value may lie outside BitsStored.
            stored: The stored values.
        """
        if self.padding_range is None:
            return np.zeros(stored.shape, bool)
        low, high = self.padding_range
        has_padding_value = ((cells >= low) & (cells <= high)) | ((stored >= low) & (stored <= high))
        regions = Components(has_padding_value)
        return regions.select(regions.find_on_border((0, 1)))


def _interpret_16_bits(value: int, is_signed: bool) -> int:
    """Return a "US or SS" value as PixelRepresentation prescribes, whichever of the two it was written as."""
    return (value + 2**15) % 2**16 - 2**15 if is_signed else value % 2**16


def _rescale(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    if slope.is_integer() and intercept.is_integer():
        bounds = (slope, intercept, int(stored.min()) * slope + intercept, int(stored.max()) * slope + intercept)
        if _INT16.min <= min(bounds) and max(bounds) <= _INT16.max:
            # Intermediate values may wrap around, but the result is in range, so it is exact.
            values = stored.astype(np.int16)
            if slope != 1:
                values *= np.int16(slope)
            values += np.int16(intercept)
            return values
    return (stored * slope + intercept).astype(np.float32)
