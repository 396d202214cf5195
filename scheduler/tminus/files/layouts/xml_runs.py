"""Reads a long list in an XML file piece by piece, from any piece on, with no parsing of what lies before."""

import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, fromstring

RUN_BYTES = 256 << 10
_LONGEST_HEAD, _LONGEST_ITEM = 4 << 20, 16 << 20
_NAMESPACE = re.compile(rb"""\s(xmlns(?::[\w.-]+)?)\s*=\s*("[^"]*"|'[^']*')""")


def runs(source: IO[bytes], parent: str, item: str, offset: int = 0) -> Iterator[tuple[int, list[Element]]]:
    """The `item` elements in `parent`, a run at a time, each with the offset from which it is read again."""
    head = source.read(_LONGEST_HEAD)
    if not (opening := re.search(rb"<([\w.-]+:|)%b(?:\s[^<>]*?)?(/?)>" % parent.encode(), head)):
        raise ValueError(f"it has no {parent}")
    prefix, is_empty = opening.groups()
    # A run is parsed with no more of the head than this, so it can use no entity, and none can blow it up.
    namespaces = dict(_NAMESPACE.findall(head, 0, opening.end()))
    declaration = head[: head.index(b">") + 1] if head.startswith(b"<?xml") else b""
    before = b"%b<run %b>" % (declaration, b" ".join(map(b"=".join, namespaces.items())))
    closing = re.compile(rb"</%b\s*>" % re.escape(prefix + parent.encode()))
    last_item = re.compile(rb".+(?=<%b[\s/>])" % re.escape(prefix + item.encode()), re.DOTALL)
    offset, data = max(offset, opening.end()), b""
    source.seek(offset)
    is_last = bool(is_empty)
    while not is_last:
        data += (more := source.read(max(RUN_BYTES, len(data))))
        if end := closing.search(data):
            size, is_last = end.start(), True
        elif whole := last_item.match(data):
            size = whole.end()
        elif more and len(data) < _LONGEST_ITEM:
            continue
        else:
            raise ValueError(f"a {item} is cut short, or longer than {_LONGEST_ITEM >> 20} MiB")
        # A cut within a comment or CDATA leaves it unclosed, which is an error, so nothing is lost unseen.
        run = fromstring(b"%b%b</run>" % (before, data[:size]))
        items = [each for each in run if not each.tag.endswith("}extLst")]
        for other in {each.tag.rpartition("}")[2] for each in items} - {item}:
            raise ValueError(f"its {parent} holds a {other}")
        yield offset, items
        offset, data = offset + size, data[size:]
