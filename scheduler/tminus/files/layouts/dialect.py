"""How one file separates and quotes its values. One grammar serves the quick check and the careful one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int  # values in a record
    padded: bool = False  # spaces around the separators are not part of the values
    newline: str = "\n"

    def plain_line(self, patterns: Mapping[int, str]) -> str:
        """For RE2: a whole record on one line, which Arrow reads just as `split` does.

        A value whose place has a pattern must match it, or be empty.
        """
        mark = rf"\x{ord(self.separator):02x}"
        text = rf'(?:[^"{mark}\r\n\x00][^{mark}\r\n\x00]*|"(?:[^"\r\n\x00]|"")*")?'
        typed = {place: f'(?:{pattern}|"(?:{pattern})?")?' for place, pattern in patterns.items()}
        return mark.join(typed.get(place, text) for place in range(self.width)) + r"\r?"

    @cached_property
    def _value(self) -> re.Pattern[bytes]:
        mark = rf"\x{ord(self.separator):02x}"
        space = " *+" if self.padded else ""
        quoted, bare = r'"(?P<quoted>(?:[^"]++|"")*+)"', rf'(?!")(?P<bare>[^{mark}\r\n]*+)'
        return re.compile(rf"{space}(?:{quoted}{space}|{bare})(?:(?P<more>{mark})|\r*+\n|\r*+\Z)".encode())

    def split(self, data: bytes, start: int = 0, limit: int | None = None) -> tuple[list[bytes], int] | None:
        """The values of the record at `start`, and its end. None if its quotes or line ends are wrong."""
        values, limit = [], len(data) if limit is None else limit
        while match := self._value.match(data, start, limit):
            if match["bare"] is None:
                values.append(match["quoted"].replace(b'""', b'"'))
            else:
                values.append(match["bare"].rstrip(b" ") if self.padded else match["bare"])
            start = match.end()
            if not match["more"]:
                return values, start
        return None

    def join(self, values: list[bytes]) -> bytes:
        return self.separator.encode().join(b'"' + value.replace(b'"', b'""') + b'"' for value in values)

    def is_blank(self, line: bytes) -> bool:
        return not line.strip(b" \t\r\n\x1a" + self.separator.encode())
