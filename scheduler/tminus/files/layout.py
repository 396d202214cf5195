"""Layouts: how a file is read."""

import codecs
from dataclasses import KW_ONLY, dataclass
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tminus.batch.spellings import DateOrder, Spelling
from tminus.core.errors import UsageError


@dataclass(frozen=True)
class Delimited:
    """CSV and its kin, with a header. Without a `separator`, the header shows which of , ; tab | it is."""

    separator: str | None = None
    _: KW_ONLY
    encoding: str = "utf-8"
    decimal_mark: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    zone: str | None = None  # of times that state no offset

    def __post_init__(self) -> None:
        separator = self.separator or ","
        if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
            raise UsageError(f"the separator must be one ASCII mark, such as ';', found {separator!r}")
        if self.decimal_mark not in (None, ".", ",") or self.date_order not in (None, "DMY", "MDY"):
            raise UsageError('decimal_mark must be "." or ",", and date_order "DMY" or "MDY"')
        try:
            if self.zone:
                ZoneInfo(self.zone)
            has_plain_line_ends = b"\r\n".decode(self.encoding, "replace") == "\r\n"
        except (ZoneInfoNotFoundError, ValueError):
            raise UsageError(f"the zone {self.zone!r} is unknown; write it as in Asia/Shanghai") from None
        except LookupError:
            raise UsageError(f"the encoding {self.encoding!r} is unknown") from None
        if not has_plain_line_ends:
            raise UsageError(f"the encoding {self.encoding!r} is not supported; convert the files to UTF-8")

    def to_utf8(self, raw: bytes) -> bytes:
        """Bytes that are wrong in the file's encoding come out as wrong in UTF-8, on the same line."""
        if codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig"):
            return raw
        return raw.decode(self.encoding, "surrogateescape").encode("utf-8", "surrogatepass")

    def spelling(self, separator: str) -> Spelling:
        return Spelling(self.decimal_mark, self.date_order, self.zone, dot_is_decimal=separator == ",")
