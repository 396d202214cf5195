"""Coordinates for the drawings, which the templates turn into SVG."""

from collections import Counter
from unicodedata import east_asian_width

from tminus.core.accounting import Json

_HEIGHT, _ROW, _MARGIN = 34, 58, 8
_LETTER = 7.5


def flow(outline: Json) -> Json:
    """From left to right; an edge that leads back, or past a column, arches below."""
    nodes, edges = outline["nodes"], outline["edges"]
    columns, rows, used = _columns(len(nodes), edges), [], Counter[int]()
    for column in columns:
        rows.append(used[column])
        used[column] += 1
    widths = [18 if kind == "join" else _width(name) + 46 for kind, name in nodes]
    lefts, right = {}, 0.0
    for column in sorted(used):
        labels = (_width(label) * 0.85 for _, to, label in edges if label and columns[to] == column)
        lefts[column] = right + (max(labels, default=0) + 48 if column else _MARGIN)
        right = lefts[column] + max(
            width for width, own in zip(widths, columns, strict=True) if own == column
        )
    reached = {0, *(edges[number][1] for number in outline["taken"])}
    reached = {at for at in reached if nodes[at][0] != "step"} | {edges[each][0] for each in outline["taken"]}
    boxes = [
        {"kind": kind, "name": name, "x": lefts[columns[at]], "y": 2 * _MARGIN + rows[at] * _ROW}
        | {"width": widths[at], "height": _HEIGHT, "is_reached": at in reached}
        for at, (kind, name) in enumerate(nodes)
    ]
    floor, lines = max(used.values(), default=0) * _ROW, []
    for number, (source, to, label) in enumerate(edges):
        is_arch = columns[to] - columns[source] != 1
        floor += 20 * is_arch
        line = _arch(boxes[source], boxes[to], floor - 4) if is_arch else _curve(boxes[source], boxes[to])
        lines.append(line | {"label": label, "is_taken": number in outline["taken"]})
    return {"boxes": boxes, "lines": lines, "width": right + 3 * _MARGIN, "height": floor + _MARGIN}


def bars(figures: list[Json], measure: str) -> list[Json]:
    """Each with its share of the tallest."""
    most = max(each[measure] for each in figures) or 1
    return [
        {"business_date": each["business_date"], "value": each[measure], "share": each[measure] / most}
        for each in figures
    ]


def _columns(count: int, edges: list[list[int]]) -> list[int]:
    """The longest way from the start, leaving out the edges that close a loop."""
    order, seen = list[int](), set[int]()

    def visit(node: int) -> None:
        seen.add(node)
        for to in (to for source, to, _ in edges if source == node):
            if to not in seen:
                visit(to)
        order.insert(0, node)

    visit(0)
    columns = [0] * count
    for place, node in enumerate(order):
        for to in (to for source, to, _ in edges if source == node and to in order[place + 1 :]):
            columns[to] = max(columns[to], columns[node] + 1)
    return columns


def _curve(source: Json, to: Json) -> Json:
    x, y, end = source["x"] + source["width"], source["y"] + _HEIGHT / 2, to["y"] + _HEIGHT / 2
    path = f"M{x} {y}C{x + 22} {y} {x + 8} {end} {x + 30} {end}H{to['x'] - 2}"
    return {"path": path, "x": to["x"] - 12, "y": end - 6}


def _arch(source: Json, to: Json, low: float) -> Json:
    start, end = source["x"] + source["width"], to["x"]
    there = f"M{start} {source['y'] + 26}h10V{low}H{end - 14}V{to['y'] + 26}h12"
    return {"path": there, "x": max(start, end - 20), "y": low - 4}


def _width(text: str) -> float:
    return (
        sum(2 if east_asian_width(letter) == "W" else 1.2 if letter.isupper() else 1 for letter in text)
        * _LETTER
    )
