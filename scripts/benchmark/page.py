"""The docs page that shows the saved rows."""

from __future__ import annotations

from pathlib import Path

import jinja2

from opgen.project.explaining import size

from .chart import draw_chart
from .results import PEERS, Results, duration
from .targets import (
    gallery_verdicts,
    library_verdicts,
    mean_speedup,
    memory_allowance,
    memory_excess,
    percent,
    times,
)


def write_page(results: Results, path: Path) -> None:
    charts = {
        "gallery": path.with_suffix(".svg"),
        "library": path.with_name(f"{path.stem}-library.svg"),
    }
    for section in charts:
        if not results.section(section):
            raise SystemExit(f"{results.path} has no rows of the section {section}; run that first")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for function in (duration, mean_speedup, memory_allowance, memory_excess, percent, size, times):
        environment.filters[function.__name__] = function
    text = environment.get_template("page.md.jinja").render(
        results=results,
        gallery_verdicts=list(gallery_verdicts(results)),
        library_verdicts=list(library_verdicts(results)),
        peers=PEERS,
        charts=charts,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    for section, chart in charts.items():
        draw_chart(results.section(section), chart)
