"""How picmill behaves towards the servers that it fetches from."""

from typing import Annotated

from pydantic import Field, field_validator

from picmill.recipe.base import Section

Seconds = Annotated[float, Field(ge=0, le=3600)]


class Crawl(Section):
    """Manners and limits for every request."""

    delay: Seconds | tuple[Seconds, Seconds] = 1.0
    """Seconds between requests to one host: a number, or a range to draw from. A longer Crawl-delay wins."""
    per_host: int = Field(1, ge=1, le=64)
    """Requests in flight to one host at once."""
    allow_hosts: list[str] = []
    """Private hosts that may be fetched from: names, addresses (127.0.0.1), host:port, or networks (10.0.0.0/8)."""
    deadline: float = Field(30.0, gt=0, le=3600)
    """Seconds that one request may take, from connecting to its last byte."""
    max_bytes: int = Field(50_000_000, gt=0, le=64 << 20)
    """The largest picture to download, counted after decompression."""
    retries: int = Field(7, ge=0, le=100)
    """Further tries after a failure that may pass. A missed deadline uses up four."""
    max_wait: Seconds = 600.0
    """The longest Retry-After or Crawl-delay to sit out. A host that asks for more is left for a later run."""
    contact: str | None = Field(None, pattern=r"^[ -~]{1,200}$")
    """Your e-mail address or web page, sent in the User-Agent so that a site's owner can reach you."""

    @field_validator("delay")
    @classmethod
    def _rises(cls, delay: float | tuple[float, float]) -> float | tuple[float, float]:
        if isinstance(delay, tuple) and delay[0] > delay[1]:
            raise ValueError("give the shorter delay first")
        return delay

    @field_validator("allow_hosts")
    @classmethod
    def _are_hosts(cls, hosts: list[str]) -> list[str]:
        if any("://" in host or "*" in host for host in hosts):
            raise ValueError("give each host alone, such as 127.0.0.1 or nas.local, with no http:// and no wildcard")
        return hosts

    @property
    def delay_range(self) -> tuple[float, float]:
        return self.delay if isinstance(self.delay, tuple) else (self.delay, self.delay)
