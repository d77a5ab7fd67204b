"""Why an input is dropped. The values are stored, so they never change their meaning."""

from enum import StrEnum

REFUSALS = {"HTTP 401", "HTTP 403"}  # passing, until the host's other pictures show that it meant only this one


class Reason(StrEnum):
    meaning: str

    def __new__(cls, value: str, meaning: str = "") -> "Reason":
        member = str.__new__(cls, value)
        member._value_ = value
        member.meaning = meaning
        return member

    MISSING = "missing", "the file or URL does not exist"
    BAD_ROW = "bad_row", "the row does not describe a picture"
    BAD_URL = "bad_url", "not an http or https address"
    LICENCE = "licence", "its licence is not among those asked for"
    ROBOTS = "robots", "robots.txt bars it"
    OPTED_OUT = "opted_out", "its server opts out of this use"
    PRIVATE_ADDRESS = "private_address", "it leads to a private address"
    REDIRECT_LOOP = "redirect_loop", "its redirects never end"
    HTTP_ERROR = "http_error", "the server answered with an error"
    UNREACHABLE = "unreachable", "it could not be reached or read"
    TIMEOUT = "timeout", "it did not arrive in time"
    TOO_LARGE = "too_large", "over the limit on bytes or pixels"
    NOT_IMAGE = "not_image", "not a picture in a known format"
    CORRUPT = "corrupt", "the picture is cut short or damaged"
    TOO_SMALL = "too_small", "below the minimum size"
    BLANK = "blank", "a blank picture"
    NO_FACE = "no_face", "no face was found"
    MANY_FACES = "many_faces", "more than one face was found"
    NO_LABEL = "no_label", "it has no class"
    DUPLICATE = "duplicate", "a copy of a picture that was kept"
    LABEL_CONFLICT = "label_conflict", "its copies carry different classes"
    PLACEHOLDER = "placeholder", "one picture standing in for many classes or people"
    LEAK = "leak", "a copy of it, its scene or the same person is in a held-out split"
    CLASS_SCREENED = "class_screened", "its class was screened out"
    REVIEWED = "reviewed", "dropped in a review"
    FORGOTTEN = "forgotten", "removed and barred by picmill forget"
    # Only `evaluate` gives these.
    SEEN = "seen", "the model learnt from it, or from a copy of it"
    RELATED = "related", "the model learnt from its scene or its group"


class Unusable(Exception):
    """One input cannot be used. It becomes a dropped row and the run goes on."""

    def __init__(self, reason: Reason, detail: str = "", passing: bool = False) -> None:
        super().__init__(reason, detail, passing)
        self.reason = reason
        self.detail = detail
        self.passing = passing  # a later run may fare better

    @property
    def refused(self) -> bool:
        return self.detail in REFUSALS

    def __str__(self) -> str:
        return f"{self.reason.meaning} ({self.detail})" if self.detail else self.reason.meaning
