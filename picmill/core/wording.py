"""How figures and lists read in the sentences that users see."""

from collections.abc import Sequence

NONE_OF_THESE = "none of these"  # the answer for an unfamiliar picture


def percent(share: float) -> str:
    """Never rounds an imperfect score up to 100%."""
    return f"{min(share, 0.9999):.2%}" if 0.999 < share < 1 else f"{share:.1%}"


def span(interval: Sequence[float]) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def points(difference: float) -> str:
    return f"{round(difference * 100, 1) + 0.0:+.1f}"  # adding zero turns -0.0 into 0.0


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
