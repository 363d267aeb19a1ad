"""A profile as one HTML page that needs no script and no other file.

The page is built as a tree of elements, so a model's names can only ever be text.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, tostring

from occ.analysis.profile import KernelProfile, Profile
from occ.analysis.profile_text import cells, columns, overview

_WIDTH, _HEIGHT = 960, 480
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 48, 16, 48
_LABELLED_POINTS = 10
_BARS = 20
_BOUNDS = ("compute", "memory", "latency")
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --faint: #777f89 }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.15em; margin: 1.8em 0 .4em }
p, dt, summary { color: var(--faint) } p { margin: .3em 0 .8em }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15em 1.2em } dd { margin: 0 }
dd, td { overflow-wrap: anywhere }
.compute { --bound: #2f7ed8 } .memory { --bound: #e08a1e } .latency { --bound: #a05fb4 }
.key { margin-right: 1.2em } .key::before { content: "\\25cf  "; color: var(--bound) }
svg { width: 100%; font-size: 12px } svg text { fill: currentColor }
.grid { stroke: var(--line) } .roof { stroke: currentColor; stroke-width: 1.5; fill: none }
circle { fill: var(--bound); fill-opacity: .6; stroke: var(--bound) }
.bars { display: grid; grid-template-columns: max-content max-content 1fr; gap: 3px 1em }
.bars .shape { color: var(--faint) } .bars .track { white-space: nowrap; padding-right: 10em }
.bar { display: inline-block; height: 1em; margin-right: .6em; vertical-align: -.15em }
.bar { background: var(--bound) }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { text-align: left; padding: .25em .55em; border-bottom: 1px solid var(--line) }
th, td { vertical-align: top; white-space: nowrap } details { white-space: normal }
.number { text-align: right; font-variant-numeric: tabular-nums } td:last-child { width: 100% }
"""


def render_page(profile: Profile) -> str:
    title = f"occ profile: {profile.model}"
    facts = overview(profile).items()
    slowest = sorted(profile.kernels, key=lambda kernel: -kernel.time_ms)
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", title),
        _tag("style", _STYLE),
    )
    body = _tag(
        "body",
        _tag("h1", title),
        _tag("dl", *(x for key, text in facts for x in (_tag("dt", key), _tag("dd", text)))),
        _tag("h2", "Roofline"),
        _tag(
            "p", "A circle's area is its kernel's time. Kernels that only move data are left out."
        ),
        _tag("p", *(_tag("span", f"{bound}-bound", class_=f"key {bound}") for bound in _BOUNDS)),
        _roofline_plot(profile, slowest),
        _tag("h2", "Time"),
        _bar_chart(slowest),
        _tag("h2", "Kernels"),
        _tag("div", _table(profile.kernels), class_="scroll"),
    )
    page = tostring(_tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!DOCTYPE html>\n{page}\n"


def _tag(tag: str, /, *content: Element | str, **attributes: object) -> Element:
    """An element with either one text or other elements inside it."""
    element = Element(tag)
    for name, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(name.rstrip("_").replace("_", "-"), text)
    for part in content:
        if isinstance(part, str):
            element.text = part
        else:
            element.append(part)
    return element


@dataclass(frozen=True)
class _Axis:
    """Logarithmic, from one power of ten to another."""

    powers: range
    start: float
    end: float

    @staticmethod
    def spanning(values: Sequence[float], start: float, end: float) -> "_Axis":
        low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
        return _Axis(range(low, high + 1), start, end)

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in self.powers]

    def at(self, value: float) -> float:
        fraction = (math.log10(value) - self.powers[0]) / (len(self.powers) - 1)
        return self.start + fraction * (self.end - self.start)


def _roofline_plot(profile: Profile, slowest: Sequence[KernelProfile]) -> Element:
    kernels, roofline = [kernel for kernel in slowest if kernel.flops], profile.roofline
    top = max(roofline.peak_gflops.values())
    slopes = {
        "cache": roofline.bandwidths[0].gb_per_second,
        "memory": roofline.bandwidths[-1].gb_per_second,
    }
    ridges = [top / slopes["cache"] / 10, 3 * top / slopes["memory"]]
    x = _Axis.spanning([*ridges, *(k.intensity for k in kernels)], _LEFT, _WIDTH - _RIGHT)
    rates = [1.5 * top, slopes["memory"] * x.ticks[0], *(k.gflops for k in kernels)]
    y = _Axis.spanning(rates, _HEIGHT - _BOTTOM, _TOP)

    parts = list(_grid(x, y))
    for name, slope in slopes.items():
        start, end = (x.start, y.at(slope * x.ticks[0])), (x.at(top / slope), y.at(top))
        angle = math.degrees(math.atan2(end[1] - start[1], end[0] - start[0]))
        turn = f"translate({start[0]:.1f} {start[1]:.1f}) rotate({angle:.1f})"
        parts.append(_line(start, end, "roof"))
        parts.append(_tag("text", f"{name} {slope:.0f} GB/s", x=16, y=-6, transform=turn))
    for kind, peak in roofline.peak_gflops.items():
        height, ridge = y.at(peak), x.at(max(peak / slopes["cache"], x.ticks[0]))
        parts.append(_line((ridge, height), (x.end, height), "roof"))
        label = f"{kind} peak {peak:.0f} GFLOP/s"
        parts.append(_tag("text", label, x=ridge + 40, y=height - 6))
    parts += _points(kernels, x, y)
    return _tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label="Roofline")


def _line(start: tuple[float, float], end: tuple[float, float], kind: str) -> Element:
    return _tag("line", x1=start[0], y1=start[1], x2=end[0], y2=end[1], class_=kind)


def _grid(x: _Axis, y: _Axis) -> Iterable[Element]:
    for tick in x.ticks:
        yield _line((x.at(tick), y.start), (x.at(tick), y.end), "grid")
        yield _tag("text", f"{tick:g}", x=x.at(tick), y=y.start + 18, text_anchor="middle")
    for tick in y.ticks:
        yield _line((x.start, y.at(tick)), (x.end, y.at(tick)), "grid")
        yield _tag("text", f"{tick:g}", x=x.start - 8, y=y.at(tick) + 4, text_anchor="end")
    across = "arithmetic intensity, FLOP/byte"
    yield _tag("text", across, x=(x.start + x.end) / 2, y=_HEIGHT - 6, text_anchor="middle")
    turn = f"translate(14 {(y.start + y.end) / 2}) rotate(-90)"
    yield _tag("text", "GFLOP/s", transform=turn, text_anchor="middle")


def _points(kernels: Sequence[KernelProfile], x: _Axis, y: _Axis) -> list[Element]:
    """The slowest kernels are named, where a name has room."""
    circles, labels = [], []
    taken = [(x.at(kernel.intensity), y.at(kernel.gflops) + 4) for kernel in kernels]
    for number, kernel in enumerate(kernels):
        across, down = x.at(kernel.intensity), y.at(kernel.gflops)
        radius = max(2.5, 32 * math.sqrt(kernel.share))
        hint = _tag("title", _hint(kernel))
        circles.append(_tag("circle", hint, cx=across, cy=down, r=radius, class_=kernel.bound))
        below = down + radius + 13
        has_room = all(abs(across - a) > 48 or abs(below - b) > 11 for a, b in taken)
        if number < _LABELLED_POINTS and has_room:
            taken += [(across - 40, below), (across + 40, below)]
            labels.append(_tag("text", kernel.kernel, x=across, y=below, text_anchor="middle"))
    return circles + labels


def _hint(kernel: KernelProfile) -> str:
    figures = [f"{name}: {cell}" for name, cell in zip(columns([kernel]), cells(kernel))]
    return "\n".join([*figures, *kernel.sources[:3]])


def _bar_chart(slowest: Sequence[KernelProfile]) -> Element:
    parts, longest = [], max((kernel.time_ms for kernel in slowest), default=0) or 1
    for kernel in slowest[:_BARS]:
        width = f"width: {kernel.time_ms / longest:.2%}"
        bar = _tag("span", class_=f"bar {kernel.bound}", style=width, title=_hint(kernel))
        figures = _tag("span", f"{kernel.time_ms:.3f} ms, {kernel.share:.1%}")
        parts += [_tag("span", kernel.kernel), _tag("span", kernel.shape, class_="shape")]
        parts.append(_tag("span", bar, figures, class_="track"))
    chart = _tag("div", _tag("div", *parts, class_="bars"))
    if rest := slowest[_BARS:]:
        chart.append(_tag("p", f"The other {len(rest)} take {sum(k.share for k in rest):.1%}."))
    return chart


def _table(kernels: Sequence[KernelProfile]) -> Element:
    headings = columns(kernels)

    def row(tag: str, texts: Iterable[str], last: Element | str) -> Element:
        kinds = ["number" if is_number else "word" for is_number in headings.values()]
        return _tag("tr", *(_tag(tag, t, class_=k) for t, k in zip(texts, kinds)), _tag(tag, last))

    def sources(names: Sequence[str]) -> Element:
        summary = _tag("summary", f"{len(names)} node{'s' * (len(names) != 1)}")
        return _tag("details", summary, *(_tag("div", name) for name in names))

    rows = [row("td", cells(kernel), sources(kernel.sources)) for kernel in kernels]
    return _tag("table", row("th", headings, "source nodes"), *rows)
