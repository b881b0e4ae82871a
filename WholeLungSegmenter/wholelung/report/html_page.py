"""The report as one self-contained HTML page."""

import base64
import io
from html import escape
from pathlib import Path
from string import Template

from .document import Illustration, Section, Table
from .svg import render_plot_svg


def render_page(sections: list[Section]) -> str:
    """Return the page."""
    links = (f'<a href="#section{index}">{escape(section.title)}</a>' for index, section in enumerate(sections))
    return Template(Path(__file__).with_name("template.html").read_text(encoding="utf-8")).substitute(
        links=" ".join(links),
        sections="\n".join(_render_section(section, index) for index, section in enumerate(sections)),
    )


def _render_section(section: Section, index: int) -> str:
    figures = list(map(_render_illustration, section.illustrations))
    for plot in section.plots:
        figures.append(_render_figure(render_plot_svg(plot, has_case_names=True), plot.title, plot.caption))
    return (
        f'<h2 id="section{index}">{escape(section.title)}</h2>'
        + "".join(f"<p>{escape(text)}</p>" for text in section.paragraphs)
        + f'<div class="items">{"".join(map(_render_table, section.tables))}{"".join(figures)}</div>'
    )


def _render_table(table: Table) -> str:
    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    head = "".join(f"<th>{escape(header)}</th>" for header in table.headers)
    body = "".join("<tr><td>" + "</td><td>".join(map(escape, row)) + "</td></tr>\n" for row in table.cells)
    return f'<div class="table {table.name}"><table>{caption}<tr>{head}</tr>\n{body}</table></div>'


def _render_illustration(illustration: Illustration) -> str:
    if isinstance(illustration.content, str):
        return _render_figure(illustration.content, illustration.title, illustration.caption)
    jpeg = io.BytesIO()
    illustration.content.save(jpeg, "JPEG", quality=90)
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    image = f'<img alt="{escape(illustration.title)}" width="{illustration.content.width // 2}" src="{source}">'
    return _render_figure(image, illustration.title, illustration.caption, "wide")


def _render_figure(markup: str, title: str, caption: str, css_class: str = "narrow") -> str:
    text = f"<b>{escape(title)}.</b> {escape(caption)}"
    return f'<figure class="{css_class}">{markup}<figcaption>{text}</figcaption></figure>'
