"""Plots and the flow diagram as SVG. Styles are attributes, because vector editors apply style sheets unreliably."""

import math
from collections.abc import Sequence
from html import escape

import numpy as np

from .document import Plot

# A journal's single column. The font is then 8 pt.
_PRINTED_WIDTH_MM = 85
_WIDTH = 420
_FONT_SIZE = 14
_PLOT_HEIGHT = 330
# The edges of the plot area.
_LEFT = 72
_RIGHT = 400
_TOP = 12
_BOTTOM = 278
_TICK_LENGTH = 5
_POINT_COLOUR = "#0072b2"
_LINE_COLOUR = "#d55e00"
_FLOW_LINE_HEIGHT = 20


def render_plot_svg(plot: Plot, *, has_case_names: bool = False) -> str:
    """Return an `<svg>` element. With `has_case_names`, each point has its case as a tooltip."""
    x_ticks = _compute_ticks(plot.xs)
    y_ticks = _compute_ticks([*plot.ys, *(y for line in plot.lines for y in line.ys)])

    def map_xs(values: Sequence[float]) -> list[float]:
        return np.interp(values, [min(x_ticks), max(x_ticks)], (_LEFT + 8, _RIGHT - 8)).round(1).tolist()

    def map_ys(values: Sequence[float]) -> list[float]:
        return np.interp(values, [min(y_ticks), max(y_ticks)], (_BOTTOM - 8, _TOP + 8)).round(1).tolist()

    elements = [_render_path(f"M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}")]
    for x, text in zip(map_xs(list(x_ticks)), x_ticks.values(), strict=True):
        elements.append(_render_path(f"M{x} {_BOTTOM}v{_TICK_LENGTH}"))
        elements.append(_render_text(text, x, _BOTTOM + 20))
    for y, text in zip(map_ys(list(y_ticks)), y_ticks.values(), strict=True):
        elements.append(_render_path(f"M{_LEFT} {y}H{_RIGHT}", "#e4e4e4"))
        elements.append(_render_path(f"M{_LEFT} {y}h-{_TICK_LENGTH}"))
        elements.append(_render_text(text, _LEFT - 8, round(y + 5, 1), "end"))
    elements.append(_render_text(plot.axis_titles[0], (_LEFT + _RIGHT) / 2, _PLOT_HEIGHT - 10))
    elements.append(f'<g transform="rotate(-90)">{_render_text(plot.axis_titles[1], -(_TOP + _BOTTOM) / 2, 16)}</g>')
    elements.append(f'<g fill="{_POINT_COLOUR}" fill-opacity="0.75">')
    radius = 3.5 if len(plot.xs) <= 200 else 2
    for name, x, y in zip(plot.case_names, map_xs(plot.xs), map_ys(plot.ys), strict=True):
        tooltip = f"<title>{escape(name)}</title>" if has_case_names else ""
        elements.append(f'<circle cx="{x}" cy="{y}" r="{radius}">{tooltip}</circle>')
    elements.append("</g>")
    for line in plot.lines:
        points = "L".join(f"{x} {y}" for x, y in zip(map_xs(line.xs), map_ys(line.ys), strict=True))
        dashes = ' stroke-dasharray="6 4"' if line.is_dashed else ""
        elements.append(f'<g stroke-width="1.6"{dashes}>{_render_path(f"M{points}", _LINE_COLOUR)}</g>')
    return _render_document(plot.title, _PLOT_HEIGHT, elements)


def render_flow_svg(first_lines: Sequence[str], removal_lines: Sequence[str], last_lines: Sequence[str]) -> str:
    """Return a diagram with an arrow from the first box to the last, and a branch to the box of `removal_lines`."""
    elements = []

    def add_box(lines: Sequence[str], left: int, top: int, width: int) -> int:
        height = _FLOW_LINE_HEIGHT * len(lines) + 12
        elements.append(_render_path(f"M{left} {top}h{width}v{height}h-{width}z"))
        for index, text in enumerate(lines, start=1):
            elements.append(_render_text(text, left + 10, top + 1 + _FLOW_LINE_HEIGHT * index, "start"))
        return top + height

    first_bottom = add_box(first_lines, 10, 10, 240)
    removal_bottom = add_box(removal_lines, 110, first_bottom + 16, 300)
    last_top = removal_bottom + 16
    branch_y = (first_bottom + last_top) / 2
    elements.append(_render_path(f"M60 {first_bottom}V{last_top}m-4 -8l4 8l4 -8"))
    elements.append(_render_path(f"M60 {branch_y}H110m-8 -4l8 4l-8 4"))
    return _render_document("Flow of cases", add_box(last_lines, 10, last_top, 240) + 10, elements)


def _render_document(title: str, height: int, elements: list[str]) -> str:
    size = f'width="{_PRINTED_WIDTH_MM}mm" height="{_PRINTED_WIDTH_MM * height / _WIDTH:.1f}mm"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'aria-label="{escape(title)}" font-family="Arial, Helvetica, sans-serif" font-size="{_FONT_SIZE}">'
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>{"".join(elements)}</svg>'
    )


def _render_path(commands: str, colour: str = "#000") -> str:
    return f'<path d="{commands}" stroke="{colour}" fill="none"/>'


def _render_text(text: str, x: float, y: float, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _compute_ticks(values: Sequence[float]) -> dict[float, str]:
    """Return three to seven round values that enclose `values`, each with its text."""
    low = min(values)
    high = max(values)
    if math.isclose(low, high, abs_tol=1e-6):
        half_span = abs(low) / 200 if abs(low) > 1e-3 else 1
        low -= half_span
        high += half_span
    min_step = (high - low) / 5
    decade = 10.0 ** math.floor(math.log10(min_step))
    step = next(decade * multiple for multiple in (1, 2, 5, 10) if decade * multiple >= min_step)
    digits = max(-math.floor(math.log10(step) + 1e-9), 0)
    indices = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return {step * index: f"{step * index:.{digits}f}".replace("-", "\N{MINUS SIGN}") for index in indices}
