"""Statistics of samples. One that cannot be computed is None."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .rank_tests import compute_spearman

# The 97.5th percentile of the normal distribution, rounded as in Bland and Altman, Lancet 1986;1:307-310.
_AGREEMENT_SD_COUNT = 1.96


@dataclass(frozen=True)
class Summary:
    """A sample's location and dispersion.

    Attributes:
        ci95: The mean's 95% confidence interval, from Student's t.
        q1, q3: The quartiles, interpolated linearly between the sorted values.
    """

    count: int
    mean: float | None = None
    sd: float | None = None
    ci95: tuple[float, float] | None = None
    median: float | None = None
    q1: float | None = None
    q3: float | None = None
    min: float | None = None
    max: float | None = None

    @property
    def limits_of_agreement(self) -> tuple[float, float] | None:
        """Bland and Altman's 95% limits, for a sample of differences."""
        if self.mean is None or self.sd is None:
            return None
        return self.mean - _AGREEMENT_SD_COUNT * self.sd, self.mean + _AGREEMENT_SD_COUNT * self.sd

    def format_mean(self, digits: int) -> str:
        """Return "mean ± SD"."""
        if self.mean is None:
            return "no cases"
        return f"{self.mean:z.{digits}f} " + ("(one case, so no SD)" if self.sd is None else f"± {self.sd:.{digits}f}")

    def format_median(self, digits: int) -> str:
        """Return "median (first quartile to third quartile)" of a sample that is not empty."""
        quartiles = f" ({self.q1:z.{digits}f} to {self.q3:z.{digits}f})" if self.count > 1 else ""
        return f"{self.median:z.{digits}f}{quartiles}"

    def format_interval(self, digits: int) -> str:
        """Return the mean's confidence interval as "low to high"."""
        return "needs at least 2 cases" if self.ci95 is None else " to ".join(f"{end:z.{digits}f}" for end in self.ci95)


@dataclass(frozen=True)
class Correlation:
    """Spearman's r and p, and the least-squares line, of `count` points."""

    statement: str
    count: int
    r: float | None = None
    p: float | None = None
    slope: float | None = None
    intercept: float | None = None


def summarise_values(values: np.ndarray) -> Summary:
    """Return the summary of the values that are not NaN."""
    values = values[~np.isnan(values)]
    if not len(values):
        return Summary(0)
    mean = float(values.mean())
    sd = None
    ci95 = None
    if len(values) > 1:
        sd = float(values.std(ddof=1))
        half_width = float(special.stdtrit(len(values) - 1, 0.975) * sd / np.sqrt(len(values)))
        ci95 = (mean - half_width, mean + half_width)
    return Summary(len(values), mean, sd, ci95, *np.percentile(values, (50, 25, 75, 0, 100)).tolist())


def compute_correlation(xs: np.ndarray, ys: np.ndarray) -> Correlation:
    """Return the correlation of the pairs in which neither value is NaN."""
    is_complete = ~np.isnan(xs + ys)
    xs = xs[is_complete]
    ys = ys[is_complete]
    if len(xs) < 3:
        return Correlation(f"Too few cases for a correlation: it needs at least 3, got {len(xs)}.", len(xs))
    if np.ptp(xs) == 0 or np.ptp(ys) == 0:
        return Correlation("No correlation can be computed: the values do not vary.", len(xs))
    r, p = compute_spearman(xs, ys)
    slope, intercept = np.polyfit(xs, ys, 1).tolist()
    statement = f"Spearman's r = {r:.3f}, {format_p_value(p)}, n = {len(xs)}."
    return Correlation(statement, len(xs), r, p, slope, intercept)


def format_p_value(p: float) -> str:
    """Return "p = 0.123", or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun. The default `plural` appends an s."""
    return f"{count} {singular if count == 1 else plural or singular + 's'}"
