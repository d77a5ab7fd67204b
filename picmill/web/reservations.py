"""What a whole site says about training on its pictures: Content-Signal in robots.txt, and TDMRep's file."""

import json
import re

from protego import Protego

TDMREP_PATH = "/.well-known/tdmrep.json"
_MOST_RULES = 1000
_TRAINING = re.compile(r"\bai-train\s*=\s*(yes|no)\b", re.IGNORECASE)


def refuses_training(signal: str) -> bool:
    return any(answer.lower() == "no" for answer in _TRAINING.findall(signal))


class Reservations:
    """Both name paths as robots.txt does, so they are put as its rules."""

    def __init__(self, robots: str, tdmrep: bytes) -> None:
        lines = ["User-agent: *", "Disallow:"]  # for a signal above the first group
        for line in robots.splitlines():
            name, _, value = (part.strip() for part in line.partition("#")[0].partition(":"))
            if name.lower() == "content-signal" and _TRAINING.search(value):
                path = value.split()[0] if value.startswith("/") else "/"
                lines.append(f"{'Disallow' if refuses_training(value) else 'Allow'}: {path}")
            elif name:
                lines.append(line if name.lower() == "user-agent" else "Disallow:")
        self._signals = Protego.parse("\n".join(lines))
        self._rules = [
            (Protego.parse(f"User-agent: *\nDisallow: {rule['location']}"), rule.get("tdm-reservation") in (1, "1"))
            for rule in _listed(tdmrep)[:_MOST_RULES]
            if isinstance(rule, dict) and isinstance(rule.get("location"), str)
        ]

    def cover(self, url: str, agent: str) -> bool:
        """TDMRep's first matching rule decides."""
        matching = (reserved for location, reserved in self._rules if not location.can_fetch(url, agent))
        return not self._signals.can_fetch(url, agent) or next(matching, False)


def _listed(data: bytes) -> list[object]:
    """Many sites answer any path with a page."""
    try:
        rules = json.loads(data)
    except (ValueError, RecursionError):
        return []
    return rules if isinstance(rules, list) else [rules]
