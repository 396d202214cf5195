"""Makes up one business date's settlement files."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path

_HEADER = "txn_id,merchant_id,order_no,txn_time,txn_type,currency,amount,fee,status,memo\n"
# As they stand in the file. Each is one that a careless loader gets wrong.
_MEMOS = ("", "", "", "online order", "日结 扫码支付", '"Café, terrasse"', '"gift card ""spring"""', "NA")
_REFUND_SHARE = 0.04
_REPEAT_WITHIN_ROWS = 20_000


@dataclass(frozen=True)
class Expected:
    """What a correct load of the files holds."""

    read: int
    written: int
    duplicates: int
    rejected: int
    amount: Decimal


def write_day(
    folder: Path, day: date, rows: int, files: int = 4, duplicates: float = 0, bad: float = 0, seed: int = 1
) -> Expected:
    """Write `rows` lines, then the marker, into `folder/YYYYMMDD/`. `duplicates` and `bad` are shares."""
    compact = f"{day:%Y%m%d}"
    target = folder / compact
    target.mkdir(parents=True, exist_ok=True)
    ledger = _Ledger()
    lines = ledger.lines(day, rows, duplicates, bad, random.Random(seed))
    for part in range(files):
        path = target / f"settlement_{compact}_{part + 1:03d}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            file.write(_HEADER)
            file.writelines(islice(lines, rows * (part + 1) // files - rows * part // files))
    (target / f"settlement_{compact}.ok").touch()
    written = rows - ledger.repeated - ledger.spoiled
    return Expected(rows, written, ledger.repeated, ledger.spoiled, Decimal(_money(ledger.cents)))


@dataclass
class _Ledger:
    """Makes lines, and keeps count of what it has made."""

    repeated: int = 0
    spoiled: int = 0
    cents: int = 0

    def lines(self, day: date, rows: int, duplicates: float, bad: float, rng: random.Random) -> Iterator[str]:
        chance, bits = rng.random, rng.getrandbits
        compact = f"{day:%Y%m%d}"
        merchants = [f"{number:08d}" for number in range(2000)]
        recent: deque[str] = deque(maxlen=_REPEAT_WITHIN_ROWS)
        shown_second, time = -1, ""
        for number in range(rows):
            if duplicates and recent and chance() < duplicates:
                self.repeated += 1
                yield rng.choice(recent)
                continue
            if (second := number * 86_400 // rows) != shown_second:
                shown_second = second
                time = f"{day} {second // 3600:02d}:{second // 60 % 60:02d}:{second % 60:02d}"
            kind, cents = "PAY", 1 + bits(32) % 499_999
            if chance() < _REFUND_SHARE:
                kind, cents = "REFUND", -cents
            spoil = bad and chance() < bad
            line = (
                f"{compact}{number * 10_000 + bits(32) % 10_000:014d},{merchants[bits(32) % 2000]},"
                f"O{bits(64):016X},{time},{kind},CNY,{'12.x0' if spoil else _money(cents)},"
                f"{_money(cents * 6 // 1000)},SUCCESS,{_MEMOS[bits(3)]}\n"
            )
            if spoil:
                self.spoiled += 1
            else:
                self.cents += cents
                recent.append(line)
            yield line


def _money(cents: int) -> str:
    digits = str(abs(cents)).zfill(3)
    return f"{'-' if cents < 0 else ''}{digits[:-2]}.{digits[-2:]}"
