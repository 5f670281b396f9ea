"""How factor objects look in a notebook. The HTML is self-contained, and takes its colours from the page."""

from __future__ import annotations

import numpy as np

from cusolvepy._arrays import Array

_PICTURE_PIXELS = 128


def size_text(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{count} bytes"


def shape_text(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{length:,}" for length in shape)


def _svg(picture: Array) -> str:
    edges = np.diff(picture.astype(np.int8), axis=1, prepend=0, append=0)
    runs = zip(*np.nonzero(edges > 0), np.nonzero(edges < 0)[1], strict=True)
    path = "".join(f"M{start} {line}H{end}v1H{start}z" for line, start, end in runs)
    return (
        f'<svg role="img" aria-label="The factor" width="{_PICTURE_PIXELS}" height="{_PICTURE_PIXELS}" '
        f'viewBox="0 0 {len(picture)} {len(picture)}" shape-rendering="crispEdges" '
        f'style="border:1px solid gray"><path fill="currentColor" d="{path}"/></svg>'
    )


def card(title: str, facts: dict[str, str], picture: Array | None = None) -> str:
    """A table of facts, beside a picture of booleans."""
    import html  # which a script that only solves need not load

    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th {left}>{name}</th><td {left}>{html.escape(text)}</td></tr>" for name, text in facts.items()
    )
    table = f'<table><caption style="caption-side:top;text-align:left"><b>{title}</b></caption>{rows}</table>'
    drawing = _svg(picture) if picture is not None and picture.size else ""
    return f'<div style="display:flex;gap:1em;align-items:center">{table}{drawing}</div>'
