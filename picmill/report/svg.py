"""Drawing in SVG. The browser sets the text, so class names appear in any script that the reader has a font for."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

INK, MUTED, RULE, PALE = "#1b2430", "#5d6877", "#e3e7ec", "#a9b3c0"
BLUE, RED = "#2563c9", "#cf4534"
_FONT = "-apple-system, 'Segoe UI', Roboto, 'Noto Sans', 'Liberation Sans', sans-serif"

WIDTH, HEIGHT = 420, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, WIDTH - 18, 34, HEIGHT - 44


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """An element. Attributes, and children that are not themselves elements, are escaped."""
    pairs = Markup().join(
        Markup(' {}="{}"').format(key.replace("_", "-"), round(value, 2) if isinstance(value, float) else value)
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, Markup().join(children))


def text(words: str, x: float, y: float, anchor: str = "middle", fill: str = MUTED, **attributes: object) -> Markup:
    return tag("text", words, x=x, y=y, dy="0.35em", text_anchor=anchor, fill=fill, **attributes)


def drawing(title: str, parts: Iterable[str], width: float = WIDTH, height: float = HEIGHT) -> Markup:
    """Carries its own background and font, so that it also stands alone as a picture."""
    return tag(
        "svg",
        tag("rect", width="100%", height="100%", fill="#fff"),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=round(width),
        height=round(height),
        role="img",
        aria_label=title,
        font_family=_FONT,
        font_size=12,
    )


def text_width(words: str) -> float:
    """An estimate, in pixels at the drawings' font size."""
    return sum(12.2 if unicodedata.east_asian_width(c) in "WF" else 8.4 if c.isupper() else 6.6 for c in words)


def shortened(words: str, width: float) -> str:
    """Cut in the middle, since long class names often differ only at one end. XML allows no control characters."""
    words = "".join(c if c.isprintable() else " " for c in words)
    if text_width(words) <= width:
        return words
    cuts = (f"{words[:keep]}…{words[-keep:]}" for keep in range(min(len(words) // 2, int(width / 12)), 0, -1))
    return next((cut for cut in cuts if text_width(cut) <= width), "…")


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]  # the first and last are its ends
    label: Callable[[float], str] = "{:g}".format
    log: bool = False

    @classmethod
    def around(cls, title: str, values: Sequence[float], finest: float = 1e-4) -> "Axis":
        """Round ticks that enclose the values, at least `finest` apart."""
        low, high = min(values), max(values)
        rough = max((high - low) / 5, finest)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if first == last:
            first, last = (first - 1, last) if first > 0 else (first, last + 1)
        return cls(title, [step * number for number in range(first, last + 1)])

    @classmethod
    def shares(cls, title: str, values: Sequence[float]) -> "Axis":
        return cls(title, cls.around(title, values, finest=0.002).ticks, lambda share: f"{share * 100:g}%")

    @classmethod
    def decades(cls, title: str, values: Sequence[float]) -> "Axis":
        first = math.floor(math.log10(min(values)))
        last = max(math.ceil(math.log10(max(values))), first + 1)
        step = math.ceil((last - first) / 6)
        return cls(title, [10.0**power for power in range(first, last + step, step)], log=True)

    def share(self, value: float) -> float:
        low, high, at = (math.log(v) if self.log else v for v in (self.ticks[0], self.ticks[-1], value))
        return (at - low) / (high - low)


@dataclass(frozen=True)
class Frame:
    """Two axes on a drawing of the standard size."""

    across: Axis
    up: Axis

    def x(self, value: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * self.across.share(value)

    def y(self, value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * self.up.share(value)

    def grid(self, legend: Sequence[tuple[str, str]] = ()) -> list[Markup]:
        parts = [
            text(self.up.title, 6, 12, "start", INK, font_weight=600),
            text(self.across.title, (_LEFT + _RIGHT) / 2, HEIGHT - 10),
            *(text(self.across.label(tick), self.x(tick), _BOTTOM + 15) for tick in self.across.ticks),
        ]
        for tick in self.up.ticks:
            parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=self.y(tick), y2=self.y(tick), stroke=RULE))
            parts.append(text(self.up.label(tick), _LEFT - 8, self.y(tick), "end"))
        right = float(_RIGHT)
        for name, colour in reversed(legend):
            right -= text_width(name)
            parts += [text(name, right, 12, "start"), tag("circle", cx=right - 9, cy=12, r=4, fill=colour)]
            right -= 22
        return parts

    def line(self, path: Iterable[tuple[float, float]], colour: str, **attributes: object) -> Markup:
        corners = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in path)
        return tag("polyline", points=corners, fill="none", stroke=colour, stroke_width=2, **attributes)

    def dot(self, x: float, y: float, colour: str, radius: float = 3, tip: str = "") -> Markup:
        tips = [tag("title", tip)] if tip else []
        return tag("circle", *tips, cx=self.x(x), cy=self.y(y), r=radius, fill=colour, stroke="#fff")
