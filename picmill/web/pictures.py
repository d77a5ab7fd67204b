"""Whether a reply is a picture that may be used."""

import re
from collections.abc import Iterable

from picmill.core.reasons import Reason, Unusable
from picmill.web.client import AGENT, Reply
from picmill.web.reservations import refuses_training

OPT_OUTS = {"noai", "noimageai"}
VALUED_RULES = {"unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"}  # these name no crawler
JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II[*+]\0|MM\0[*+]|RIFF....WEBP|....ftyp|P[1-6]\s", re.DOTALL)


def opts_out(reply: Reply, page_rules: Iterable[str] = ()) -> bool:
    """By X-Robots-Tag, a page's own robots meta tags, Content-Signal or the TDM Reservation Protocol."""
    for line in [*reply.headers.getlist("X-Robots-Tag"), *page_rules]:
        applies = True
        for rule in line.lower().split(","):
            name, colon, rest = (part.strip() for part in rule.partition(":"))
            if colon and re.fullmatch(r"[a-z*][\w-]*", name) and name not in VALUED_RULES:
                applies, rule = name in (AGENT, "*"), rest
            if applies and OPT_OUTS.intersection(rule.split()):
                return True
    signal = reply.headers.get("Content-Signal", "")
    return refuses_training(signal) or reply.headers.get("TDM-Reservation", "").strip() == "1"


def picture_in(reply: Reply) -> bytes:
    if opts_out(reply):
        raise Unusable(Reason.OPTED_OUT)
    if not SIGNATURE.match(reply.body):
        # Most often an error page sent with status 200.
        raise Unusable(Reason.NOT_IMAGE, "the server sent something else", passing=True)
    if "Content-Length" not in reply.headers and "Transfer-Encoding" not in reply.headers and _cut_short(reply.body):
        # With no stated length, a lost connection looks like the end of the file.
        raise Unusable(Reason.CORRUPT, "the reply ended early", passing=True)
    return reply.body


def _cut_short(body: bytes) -> bool:
    if body.startswith(JPEG):
        return body.rfind(b"\xff\xd9") <= body.rfind(b"\xff\xda")  # no end marker after the last scan
    return body.startswith(PNG) and b"IEND" not in body
