"""The content of a report, which the page, the files, the command line and Slicer's views all render."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from PIL import Image

from .measures import Measure
from .statistics import Summary


@dataclass(frozen=True)
class Table:
    """A table that has at least one row.

    Attributes:
        name: The stem of its CSV file.
        headers, cells: The text for readers, with rounded numbers.
        rows: The CSV file's rows by column name, with numbers at full precision.
    """

    name: str
    title: str
    headers: Sequence[str]
    cells: Sequence[Sequence[str]]
    rows: Sequence[Mapping[str, object]]


@dataclass(frozen=True)
class Line:
    """A polyline of a plot, in data coordinates."""

    name: str
    xs: Sequence[float]
    ys: Sequence[float]
    is_dashed: bool = False


@dataclass(frozen=True)
class Plot:
    """A scatter plot that has at least one point. `name` is the stem of its files, and each point is a case."""

    name: str
    title: str
    caption: str
    axis_titles: tuple[str, str]
    case_names: Sequence[str]
    xs: Sequence[float]
    ys: Sequence[float]
    lines: Sequence[Line] = ()


@dataclass(frozen=True)
class Illustration:
    """A greyscale raster image, or the markup of an SVG drawing. `name` is the stem of its file."""

    name: str
    title: str
    caption: str
    content: Image.Image | str


@dataclass
class Section:
    """A part of the report under one heading.

    Attributes:
        lines: The name and the text of each result, for the command line and Slicer's table.
        paragraphs: The page's text, above its tables.
    """

    title: str
    lines: list[tuple[str, str]] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    illustrations: list[Illustration] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)

    def add_statement(self, name: str, text: str) -> None:
        """Add a sentence to both `lines` and `paragraphs`."""
        self.lines.append((name, text))
        self.paragraphs.append(text)

    def add_summaries(
        self, name: str, title: str, summaries: Mapping[Measure, Summary], *, has_intervals: bool = True
    ) -> None:
        """Add a table with a row for each summary that has values, and the same as `lines`.

        `has_intervals` is False for values that are not independent, whose confidence interval would be too narrow.
        """
        headers = ["Measure", "n", "Mean ± SD", "Median (quartiles)", "Range"] + ["95% CI of the mean"] * has_intervals
        max_count = max(summary.count for summary in summaries.values())
        cells = []
        rows = []
        for measure, summary in summaries.items():
            if not summary.count:
                continue
            mean = summary.format_mean(measure.digits)
            median = summary.format_median(measure.digits)
            sample_size = f"; n = {summary.count}" if summary.count < max_count else ""
            self.lines.append((measure.title, f"{mean}; median {median}{sample_size}" if summary.count > 1 else mean))
            extremes = f"{summary.min:z.{measure.digits}f} to {summary.max:z.{measure.digits}f}"
            texts = [measure.title, str(summary.count), mean, median, extremes, summary.format_interval(measure.digits)]
            cells.append(texts[: len(headers)])
            row = {"measure": measure.column} | asdict(summary)
            del row["ci95"]
            low, high = summary.ci95 or (None, None)
            rows.append(row | {"ci95_low": low, "ci95_high": high} if has_intervals else row)
        if rows:
            self.tables.append(Table(name, title, headers, cells, rows))


def build_table(
    name: str, title: str, columns: Sequence[Measure | tuple[str, str]], rows: Sequence[Mapping[str, object]]
) -> Table:
    """Return the table of `rows`. Readers see only the columns that have a value, and the CSV file has all.

    Args:
        name: The stem of the CSV file.
        title: The table's title.
        columns: A Measure for each numeric column, and the key and the header for each other one.
        rows: The values by key. Other keys are ignored.
    """
    headers = []
    texts_by_column = []
    for column in columns:
        values = [row[column[0]] for row in rows]
        specification = f"z.{column.digits}f" if isinstance(column, Measure) else ""
        texts = ["" if value is None else format(value, specification) for value in values]
        if any(texts):
            headers.append(column.title if isinstance(column, Measure) else column[1])
            texts_by_column.append(texts)
    csv_rows = [{column[0]: row[column[0]] for column in columns} for row in rows]
    return Table(name, title, headers, list(zip(*texts_by_column, strict=True)), csv_rows)
