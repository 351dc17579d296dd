"""Short, stable names for any text."""

import hashlib


def digest(*parts: str, length: int = 12) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:length]
