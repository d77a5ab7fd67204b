"""Noticing that file names carry a group, which the recipe could use."""

import re
from collections import Counter
from collections.abc import Sequence

from picmill.core.item import Item
from picmill.dataset.curation import gather

_SEPARATORS = "_- ."
_MOST_PARTS = 4
_SAMPLE = 5000
_FEWEST_GROUPS = 4


def group_hint(items: Sequence[Item]) -> list[str]:
    """A note with the recipe line, for one source's kept items. It names no group, since notes outlast `forget`."""
    if not items or any(item.group is not None for item in items):
        return []
    sample = sorted(items, key=lambda item: item.source or "")
    # Names that follow each other in runs, so that groups stay whole.
    sample = [item for at, item in enumerate(sample) if at // 100 % -(-len(sample) // _SAMPLE) == 0]
    for parts in range(1, _MOST_PARTS + 1):
        for separator in _SEPARATORS:
            gap = r"\." if separator == "." else separator
            start = gap.join([f"[^/{separator}]+"] * parts)
            pattern = rf"(?:^|/)(?P<group>{start}){gap}[^/]*\d[^/]*\.\w+$"
            if _names_groups(re.compile(pattern), sample):
                return [
                    f"The file names in {items[0].origin} seem to start with a group, such as a person or a video. To "
                    "keep each group on one side, add this line to that source in the recipe (`picmill init folder` "
                    f"writes one for a folder):\npattern: '{pattern}'"
                ]
    return []


def _names_groups(pattern: re.Pattern[str], items: Sequence[Item]) -> bool:
    """Several files share each start, and either count up again after it or show the same scenes."""
    found = {item.source: match for item in items if (match := pattern.search(item.source or ""))}
    sizes = Counter(match["group"] for match in found.values())
    classes = len({item.label for item in items})
    if len(found) < 0.9 * len(items) or not max(_FEWEST_GROUPS, classes + 1) <= len(sizes) <= len(found) / 2:
        return False
    ends = {match.string[match.end("group") :] for match in found.values()}
    scenes = gather(items, lambda item: item.scene if item.source in found else None).values()
    agreeing = sum(len(scene) for scene in scenes if len({found[item.source]["group"] for item in scene}) == 1)
    shown = agreeing >= max(0.2 * len(items), 0.8 * sum(map(len, scenes)))
    return shown or (len(ends) <= len(found) / 2 and len(sizes) > 2 * classes)
