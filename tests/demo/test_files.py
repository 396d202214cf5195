import csv
from datetime import date
from decimal import Decimal

from tminus.demo.files import Expected, write_day

DAY = date(2027, 1, 3)


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted((folder / "20270103").iterdir())}


def test_the_expected_figures_are_those_of_the_files(tmp_path):
    expected = write_day(tmp_path, DAY, 3001, duplicates=0.05, bad=0.02)

    rows = [row for data in contents(tmp_path).values() for row in csv.DictReader(data.decode().splitlines())]
    good = [row for row in rows if row["amount"] != "12.x0"]
    stored = {row["txn_id"]: row for row in good}
    amount = sum(Decimal(row["amount"]) for row in stored.values())
    assert expected == Expected(3001, len(stored), len(good) - len(stored), len(rows) - len(good), amount)
    assert expected.duplicates > 0
    assert expected.rejected > 0
    assert all(row == stored[row["txn_id"]] for row in good)
    assert {"Café, terrasse", 'gift card "spring"', "NA"} < {row["memo"] for row in rows}


def test_an_empty_day_has_headers_and_a_marker(tmp_path):
    assert write_day(tmp_path, DAY, 0, files=2) == Expected(0, 0, 0, 0, Decimal(0))
    assert {name: data.count(b"\n") for name, data in contents(tmp_path).items()} == {
        "settlement_20270103.ok": 0,
        "settlement_20270103_001.csv": 1,
        "settlement_20270103_002.csv": 1,
    }


def test_the_seed_decides_the_content(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        write_day(tmp_path / name, DAY, 20, seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")
