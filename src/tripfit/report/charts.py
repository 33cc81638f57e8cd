"""The reports' kinds of chart, in one style, and their rendering as SVG.

Charts are small, so that their text is still legible when a phone scales them to its width.
Names from the user's data only ever enter them as values, never as fields or expressions.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import polars as pl
import vl_convert

#: Told apart with the common kinds of colour blindness too.
PALETTE = ("#1467b3", "#e08a00", "#0f9b78", "#c2529b", "#56b4e9", "#b8372b", "#6b4fbb", "#8a7a1e")
MUTED = "#8793a0"
OUTCOMES = {"ahead": "#0b7a5b", "level": MUTED, "behind": "#b8372b"}
WIDTH, HEIGHT = 380, 230

type Rows = Sequence[Mapping[str, Any]] | pl.DataFrame
type Colours = Mapping[str, str]

STYLE = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "aria": False,
    "mark": {"color": PALETTE[0]},
    "rule": {"color": PALETTE[0]},
    "range": {"category": PALETTE},
    "axis": {
        "domain": False,
        "ticks": False,
        "tickCount": 5,
        "gridColor": "#e9edf1",
        "labelColor": "#43505d",
        "labelFontSize": 11,
        "labelFlush": False,
        "labelPadding": 6,
        "labelLimit": 150,
        "titleColor": "#586675",
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "legend": {"orient": "top", "title": None, "columns": 5, "labelFontSize": 11, "offset": 8},
}


def to_svg(chart: Any) -> str:
    """Render any Altair chart in the reports' style. It may not fetch anything."""
    # Checking a chart against Vega-Lite's schema takes several times as long as drawing it.
    spec = chart.to_dict(validate=False) | {"config": STYLE, "background": None}
    if "layer" in spec or "mark" in spec:
        fitted = {"width": WIDTH, "height": HEIGHT, "autosize": {"type": "fit-x"}}
        spec = fitted | spec
    return str(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]))


def data(rows: Rows) -> dict[str, Any]:
    """Rows as a chart's inline data, with NaN as missing."""
    records = rows.to_dicts() if isinstance(rows, pl.DataFrame) else rows
    return {"values": [{k: v if v == v else None for k, v in row.items()} for row in records]}


def axis(title: str | None, format: str | None = None, **scale: Any) -> dict[str, Any]:
    """A numeric axis: its title, a d3 format such as ``".0%"``, and Vega-Lite scale options."""
    labels = {"format": format} if format else {}
    return {"type": "quantitative", "title": title, "axis": labels, "scale": scale}


def lines(
    rows: Rows,
    x: Mapping[str, Any],
    y: Mapping[str, Any],
    colours: Colours | None = None,
    *,
    points: bool = False,
) -> alt.Chart:
    """A line through ``x`` and ``y`` for each ``series``."""
    return _chart(rows, colours, "line", strokeWidth=2, point=points).encode(
        x={"field": "x", **x}, y={"field": "y", **y}
    )


def dots(
    rows: Rows,
    x: Mapping[str, Any],
    y: Mapping[str, Any],
    colours: Colours | None = None,
    **mark: Any,
) -> alt.Chart:
    """A dot at each ``x`` and ``y``, coloured by ``series``."""
    mark = {"filled": True, "size": 30} | mark
    return _chart(rows, colours, "point", **mark).encode(
        x={"field": "x", **x}, y={"field": "y", **y}
    )


def bars(rows: Sequence[Mapping[str, Any]], x: Mapping[str, Any]) -> alt.Chart:
    """A bar as long as ``value`` for each ``label``."""
    chart = _chart(rows, None, "bar", cornerRadiusEnd=3, height={"band": 0.7})
    encoded = chart.encode(x={"field": "value", **x}, y=_labels(rows))
    return encoded.properties(height=max(min(28 * len(rows), HEIGHT), 16 * len(rows)))


def intervals(
    rows: Sequence[Mapping[str, Any]],
    x: Mapping[str, Any],
    colours: Colours | None = None,
    *,
    reference: float | None = None,
) -> Any:
    """A dot at ``value`` and a line from ``low`` to ``high`` for each ``label`` and ``series``."""
    place = {"y": _labels(rows)}
    if len({row["label"] for row in rows}) < len(rows):
        order = list(dict.fromkeys(row["series"] for row in rows))
        scale = {"domain": order, "paddingOuter": 0.6}
        place["yOffset"] = {"field": "series", "type": "nominal", "scale": scale}
    legend = "yOffset" in place
    spans = _chart(rows, colours, "rule", legend, strokeWidth=2.5, strokeCap="round", opacity=0.55)
    values = _chart(rows, colours, "point", legend, filled=True, size=60, opacity=1)
    layers = [
        spans.encode(x={"field": "low", **x}, x2={"field": "high"}, **place),
        values.encode(x={"field": "value", **x}, **place),
    ]
    if reference is not None:
        line = _chart([{"x": reference}], None, "rule", color="#43505d", strokeDash=[3, 3])
        layers.insert(0, line.encode(x={"field": "x", **x}))
    labels = len({row["label"] for row in rows})
    return alt.layer(*layers).properties(height=max(28 * labels, 14 * len(rows), 84))


def _labels(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    order = list(dict.fromkeys(row["label"] for row in rows))
    return {"field": "label", "type": "nominal", "title": None, "scale": {"domain": order}}


def _chart(
    rows: Rows, colours: Colours | None, kind: str, legend: bool = True, **mark: Any
) -> alt.Chart:
    inline = data(rows)
    definition: Any = {"type": kind, **mark}
    chart = alt.Chart(inline, mark=definition)
    series = list(dict.fromkeys(row["series"] for row in inline["values"] if "series" in row))
    if not series:
        return chart
    scale = {"domain": series} | ({"range": [colours[name] for name in series]} if colours else {})
    shown: Any = {} if legend else None
    return chart.encode(
        color={"field": "series", "type": "nominal", "scale": scale, "legend": shown}
    )
