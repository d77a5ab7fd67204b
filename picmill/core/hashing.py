"""The hashes that name content and settings."""

import hashlib
import json


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(*values: object) -> str:
    """A short name for JSON values that is the same on every machine."""
    return sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode())[:16]


def fraction(*values: object) -> float:
    """A number in [0, 1) that looks random but is fixed by the values."""
    return int(fingerprint(*values)[:12], 16) / 16**12
