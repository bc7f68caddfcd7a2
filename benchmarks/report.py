"""The Markdown table and the SVG chart. `results` maps each Figure to the proxies' values."""

from dataclasses import dataclass
from html import escape

TIMES = "\N{MULTIPLICATION SIGN}"
UNITS = {"µs": 1e-6, "ms": 1e-3, "kB": 1e3, "MB": 1e6, "%": 0.01}


@dataclass(frozen=True)
class Target:
    base: str | float  # a proxy's name, or a fixed value
    times: float = 1


@dataclass(frozen=True, eq=False)
class Figure:
    label: str
    unit: str
    targets: tuple[Target, ...] = ()
    charted: bool = False

    def show(self, value):
        number = value / UNITS[self.unit]
        return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2}f} {self.unit}"


def comparisons(figure, values):
    """The cells for the ratios and for the targets."""
    ours = values["sidecar"]
    bases = dict.fromkeys([*(target.base for target in figure.targets), "relay", "baseline"])
    ratios, targets = [], []
    for base in bases:
        if isinstance(base, str) and values.get(base, 0) > 0:
            ratios.append(f"{ours / values[base]:.3g}{TIMES} {base}")
    for target in figure.targets:
        named = isinstance(target.base, str)
        wanted = f"{target.times:.3g}{TIMES} {target.base}" if named else figure.show(target.base * target.times)
        if base := values.get(target.base) if named else target.base:
            wanted += ": met" if ours <= base * target.times else ": not met"
        targets.append(wanted)
    return [", ".join(ratios), "; ".join(targets)]


def table(results):
    names = list(dict.fromkeys(name for values in results.values() for name in values))
    rows = [["Work", *names, "Ratio", "Target, at most"], ["---", *["--:"] * len(names), *["---"] * 2]]
    for figure, values in results.items():
        cells = [figure.show(values[name]) if name in values else "" for name in names]
        rows.append([figure.label, *cells, *comparisons(figure, values)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(results):
    """A group of bars for each charted figure, each group on a linear scale of its own."""
    shapes, y = [], 0
    for figure, values in results.items():
        if not figure.charted:
            continue
        y += 30
        shapes.append(f'<text x="16" y="{y}" font-weight="bold">{escape(figure.label)}</text>')
        for name, value in sorted(values.items(), key=lambda pair: pair[1]):
            y += 20
            width = max(1, round(480 * value / max(values.values())))
            colour = "#0969da" if name == "sidecar" else "#afb8c1"
            shapes.append(f'<text x="102" y="{y}" text-anchor="end">{name}</text>')
            shapes.append(f'<rect x="110" y="{y - 12}" width="{width}" height="14" fill="{colour}"/>')
            shapes.append(f'<text x="{116 + width}" y="{y}">{figure.show(value)}</text>')
    size = f'width="680" height="{y + 20}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
