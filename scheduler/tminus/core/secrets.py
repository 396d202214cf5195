"""Keeps the passwords in the settings out of logs, tables and messages."""

from urllib.parse import unquote

from tminus.core.masking import mask_values

_SHORTEST = 4  # masking a shorter one would only point at it
_known: set[str] = set()


def remember(secret: str | None) -> None:
    if secret and len(secret) >= _SHORTEST:
        _known.update((secret, unquote(secret)))


def mask(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return mask_values(text)
