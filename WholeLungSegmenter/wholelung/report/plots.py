"""The kinds of plot. Each function omits the cases whose value is NaN, and returns None if none remains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .document import Line, Plot
from .measures import Measure
from .statistics import Correlation, summarise_values


def build_scatter_plot(
    name: str,
    title: str,
    axis_titles: tuple[str, str],
    case_names: Sequence[str],
    xs: np.ndarray,
    ys: np.ndarray,
    correlation: Correlation | None = None,
) -> Plot | None:
    """Return a plot of the points, with the statement and the regression line of their `correlation`."""
    indices = np.flatnonzero(~np.isnan(xs + ys))
    if not len(indices):
        return None
    xs = xs[indices]
    lines = []
    if correlation and correlation.slope is not None and correlation.intercept is not None:
        ends = np.array([xs.min(), xs.max()])
        lines.append(Line("Regression", ends.tolist(), (correlation.slope * ends + correlation.intercept).tolist()))
    caption = correlation.statement if correlation else f"n = {len(indices)}."
    plotted_names = [case_names[index] for index in indices.tolist()]
    return Plot(name, title, caption, axis_titles, plotted_names, xs.tolist(), ys[indices].tolist(), lines)


def build_distribution_plot(name: str, measure: Measure, case_names: Sequence[str], values: np.ndarray) -> Plot | None:
    """Return the empirical cumulative distribution of `values`."""
    sorted_values = np.sort(values[~np.isnan(values)])
    percentages = 100 * np.searchsorted(sorted_values, values, side="right") / max(len(sorted_values), 1)
    axis_titles = (measure.title, "Cases at or below (%)")
    return build_scatter_plot(name, f"{measure.name}, distribution", axis_titles, case_names, values, percentages)


def build_bland_altman_plot(
    name: str,
    title: str,
    axis_titles: tuple[str, str],
    unit: str,
    case_names: Sequence[str],
    estimates: np.ndarray,
    references: np.ndarray,
) -> Plot | None:
    """Return `estimates - references` against the mean of the two, with the bias and the 95% limits of agreement."""
    differences = estimates - references
    plot = build_scatter_plot(name, title, axis_titles, case_names, (estimates + references) / 2, differences)
    summary = summarise_values(differences)
    limits = summary.limits_of_agreement
    if plot is None or limits is None or summary.mean is None:
        return plot and replace(plot, caption="Limits of agreement need at least 2 cases, got 1.")
    ends = [min(plot.xs), max(plot.xs)]
    lines = [
        Line("Bias", ends, [summary.mean] * 2),
        Line("Lower limit", ends, [limits[0]] * 2, is_dashed=True),
        Line("Upper limit", ends, [limits[1]] * 2, is_dashed=True),
    ]
    caption = (
        f"Bias {summary.mean:+z.1f} {unit}, 95% limits of agreement {limits[0]:+z.1f} to {limits[1]:+z.1f} {unit}, "
        f"n = {summary.count}."
    )
    return replace(plot, caption=caption, lines=lines)
