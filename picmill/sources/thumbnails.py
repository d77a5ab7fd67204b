"""Which thumbnail stands for a file on Wikimedia Commons, which throttles originals and refuses other widths."""

import re
from urllib.parse import unquote_to_bytes

WIDTHS = (20, 40, 60, 120, 250, 330, 500, 960, 1280, 1920, 3840)
USUAL_WIDTH = 1280
BLIND_WIDTH = 500  # for a file of unknown size: most are wider
LONGEST_NAME = 160  # in bytes; the thumbnails of a longer one are all called "thumbnail"
SERVERS = {"https://upload.wikimedia.org": "https://thumb.wikimedia.org"}
NAMES = {
    **dict.fromkeys(("jpg", "jpeg", "png", "gif", "webp"), "{width}px-{name}"),
    **dict.fromkeys(("tif", "tiff"), "lossy-page1-{width}px-{name}.jpg"),
    "svg": "{width}px-{name}.png",
}
# By the path alone, so that a mirror's files are treated alike.
_ORIGINAL = re.compile(r"(https?://[^/]+)/wikipedia/commons/([0-9a-f]/[0-9a-f]{2})/([^/?#]+)(?:[?#]|$)")
_OLD_REVISION = re.compile(r"https?://[^/]+/wikipedia/commons/(?:thumb/)?archive/")

Size = tuple[int, int]


def is_original(url: str) -> bool:
    return bool(_ORIGINAL.match(url))


def is_old_revision(url: str) -> bool:
    return bool(_OLD_REVISION.match(url))


def scaled(size: Size, width: int) -> Size:
    return width, round(size[1] * width / size[0])


def thumbnail(original: str, size: Size, min_size: int) -> tuple[str, Size] | None:
    """The address and size to fetch, or None where only the original would do. A side of 0 is one not known."""
    match = _ORIGINAL.match(original)
    width = _width(size, min_size)
    if not match or not width:
        return None
    server, folder, file = match.groups()
    extension = file.rpartition(".")[2].lower()
    if extension not in NAMES:
        return None
    name = file
    if len(unquote_to_bytes(file.encode(errors="replace"))) > LONGEST_NAME:
        name = f"thumbnail.{extension}"
    name = NAMES[extension].format(width=width, name=name)
    url = f"{SERVERS.get(server, server)}/wikipedia/commons/thumb/{folder}/{file}/{name}"
    return url, scaled(size, width) if all(size) else (0, 0)


def _width(size: Size, min_size: int) -> int | None:
    if not all(size):
        return next((width for width in WIDTHS if width >= max(BLIND_WIDTH, min_size)), None)
    # Commons never enlarges a picture.
    enough = [width for width in WIDTHS if width < size[0] and min(scaled(size, width)) >= min_size]
    return max((width for width in enough if width <= USUAL_WIDTH), default=min(enough, default=None))
