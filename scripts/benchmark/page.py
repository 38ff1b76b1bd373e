"""The docs page that shows the saved rows."""

from __future__ import annotations

from pathlib import Path

import jinja2

from .chart import draw_chart
from .results import PEERS, Results, duration
from .targets import mean_speedup, memory_excess, percent, times, verdicts


def size(count: float) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"


def write_page(results: Results, path: Path) -> None:
    if not results.section("library"):
        raise SystemExit(f"{results.path} has no rows of the section `library`; run that first")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for function in (duration, mean_speedup, memory_excess, percent, size, times):
        environment.filters[function.__name__] = function
    chart = path.with_suffix(".svg")
    text = environment.get_template("page.md.jinja").render(
        results=results, verdicts=list(verdicts(results)), peers=PEERS, chart=chart.name
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    draw_chart(results.section("library"), chart)
