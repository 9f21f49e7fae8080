"""The README's chart. It has no background, and colours that stand out on white and on black."""

from html import escape

WIDTH, LEFT, RIGHT, TOP = 640, 140, 50, 40
BAR, GAP = 15, 12
INK = "#768390"
COLOURS = ("#3987e5", "#d9730d")


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def draw(series: dict[str, dict[str, float]]) -> str:
    """A group of bars for each workload, with a bar for each series that has its ratio."""
    names = list(dict.fromkeys(name for ratios in series.values() for name in ratios))
    longest = max(ratio for ratios in series.values() for ratio in ratios.values())
    unit = (WIDTH - LEFT - RIGHT) / max(longest, 1)
    pitch = len(series) * BAR + GAP
    bottom = TOP + len(names) * pitch
    title = "Training steps a second, as a multiple of PyTorch's best"
    shapes = [f"<title>{title}</title>", text(0, 18, title)]
    for row, name in enumerate(names):
        shapes.append(text(LEFT - 10, TOP + row * pitch + (pitch - GAP) / 2 + 3, name, "end"))
    for index, (label, ratios) in enumerate(series.items()):
        key = WIDTH - 70 * (len(series) - index)
        shapes += [bar(key, 7, BAR - 2, COLOURS[index]), text(key + BAR + 4, 18, label)]
        for name, ratio in ratios.items():
            y = TOP + names.index(name) * pitch + index * BAR
            shapes.append(bar(LEFT, y, ratio * unit, COLOURS[index]))
            shapes.append(text(LEFT + max(ratio, 1) * unit + 5, y + BAR - 4, f"{ratio:.2f}"))
    line = f"M{LEFT + unit:.1f} {TOP - 8}V{bottom}"
    shapes.append(f'<path d="{line}" stroke="{INK}" stroke-width="1.5" stroke-dasharray="4 3"/>')
    shapes.append(text(LEFT + unit, bottom + 15, "PyTorch", "middle"))
    size = f'width="{WIDTH}" height="{bottom + 22}" viewBox="0 0 {WIDTH} {bottom + 22}"'
    style = f'font-family="sans-serif" font-size="13" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>'
    return "\n".join([opening, *shapes, "</svg>\n"])
