"""Keeps text in a CSV file from running as a formula."""

import re

# The apostrophe is doubled too, so that taking it off is exact.
_NEEDS_GUARD = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")


def guarded(cell: str) -> str:
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell
