"""Files as people really save them, and files that are wrong."""

from decimal import Decimal

import pytest

from tests.support.office import HEADER, counts, lines

SAVED_AS = {
    "crlf": "id,amount,memo\r\n1,1234.50,a b\r\n2,-2,\r\n",
    "cr": "id,amount,memo\r1,1234.50,a b\r2,-2,\r",
    "bom": "\ufeffid,amount,memo\n1,1234.50,a b\n2,-2,\n",
    "no last newline": "id,amount,memo\n1,1234.50,a b\n2,-2,",
    "other order, case and spacing": " Memo ,AMOUNT,I_D\na b,1234.50,1\n,-2,2\n",
    "semicolons": "id;amount;memo\n1;1.234,50;a b\n2;-2,00;\n",
    "tabs": "id\tamount\tmemo\n1\t1234.50\ta b\n2\t-2\t\n",
    "title": "Settlement report\n\nid,amount,memo\n1,1234.50,a b\n2,-2,\n",
    "empty rows": "id,amount,memo\n\n1,1234.50,a b\n,,\n2,-2,\n\n\n",
    "all quoted": '"id","amount","memo"\n"1","1,234.50","a b"\n"2","(2.00)",""\n',
    "padded": "id, amount, memo\n1, 1234.50, a b\n2, -2, \n",
    "another column": "id,amount,memo,branch\n1,1234.50,a b,x\n2,-2,,y\n",
    "trailing separators": "id,amount,memo,\n1,1234.50,a b,\n2,-2,,\n",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_loads_like_a_clean_one(office, text):
    office.deliver(text)
    assert counts(office.run()) == (2, 2, 0, 0)
    assert office.query("SELECT id, amount, memo FROM pay") == [("1", "1234.50", "a b"), ("2", "-2.00", None)]


def test_text_stays_as_it_is(each_office):
    memos = [
        "007",
        "NA",
        "null",
        "\\N",
        " x ",
        "a\tb\\",
        "it's",
        '"q"',
        "日结 😀",
        "a,b",
        "l1\r\nl2",
        "%s :x",
        "\\.",
    ]
    quoted = ['"' + memo.replace('"', '""') + '"' for memo in memos]
    each_office.deliver(HEADER + "".join(f"{n:03},1,{memo}\n" for n, memo in enumerate(quoted)) + "999,1,\n")
    each_office.run()
    assert each_office.query("SELECT id, memo FROM pay ORDER BY id") == [
        *((f"{n:03}", memo) for n, memo in enumerate(memos)),
        ("999", None),
    ]


BAD_ROWS = {
    "2,1.005,": ("amount", "never rounded"),
    "2,123456789.00,": ("amount", "more than 8 digits"),
    "2,1e2,": ("amount", "has an exponent, so a spreadsheet may have rounded it, found '1e2'"),
    "2,NaN,": ("amount", "must be a decimal number"),
    "2,1,123456789012345678901": ("memo", "longer than the column's 20"),
    ",1,x": ("id", "is empty"),
    "2,1": (None, "has 2 values"),
    "2,1,a,b": (None, "has 4 values"),
    '2,1,"open': (None, "quote"),
    '2,1,"a"b': (None, "quote"),
    "id,amount,memo": (None, "repeats the header"),
}


@pytest.mark.parametrize("row", BAD_ROWS)
def test_a_bad_row_is_set_aside_and_swallows_no_other(office, row):
    office.deliver(f"{HEADER}1,1,\n{row}\n3,3,\n4,4,\n")
    result = office.run("-p", "skip_limit=1")
    assert (result["exit_code"], counts(result)) == ("COMPLETED WITH REJECTS", (4, 3, 0, 1))
    [reject] = office.ask("rejects")
    column, words = BAD_ROWS[row]
    assert (reject["file"], reject["line"], reject["column"], reject["raw"]) == ("a.csv", 3, column, row)
    assert words in reject["reason"]


def test_two_stray_quotes_do_not_merge_rows(office):
    office.define("pay = Job('pay', load(skip_limit=9))")
    office.deliver(f'{HEADER}1,1,"a\n2,2,\n3,3,b"\n4,4,\n')
    assert counts(office.run()) == (4, 3, 0, 1)
    assert office.ids() == [2, 3, 4]


def test_bytes_that_are_no_text_spoil_only_their_row(each_office):
    each_office.deliver(HEADER.encode() + b"1,1,\xff\n2,2,a\0b\n3,3,\n")
    assert counts(each_office.run("-p", "skip_limit=2")) == (3, 1, 0, 2)
    assert [reject["raw"] for reject in each_office.ask("rejects")] == ["1,1,\\xff", "2,2,a\\x00b"]


def test_another_encoding(office):
    office.define("pay = Job('pay', load(layout=Delimited('|', encoding='gb18030')))")
    office.deliver("id|amount|memo\n1|1|珅日结\n".encode("gb18030"))  # the first character ends in a |
    office.run()
    assert office.query("SELECT memo FROM pay") == [("珅日结",)]


def test_an_ambiguous_number_is_not_guessed(office):
    office.deliver("id;amount;memo\n1;1.230;\n")
    assert "decimal_mark" in office.run(expect=1)["message"]
    office.define("pay = Job('pay', load(layout=Delimited(decimal_mark=',')))")
    office.run()
    assert office.amounts() == {1: Decimal(1230)}


BAD_FILES = {
    "": "zero bytes",
    "1,1.00,x\n": "has no header",
    "id,amont,memo\n1,1,\n": "lacks amount",
    "id,amount,amount,memo\n1,1,2,\n": "twice",
    "9,9.00,x\nid,amount,memo\n1,1,\n": "above the header",
    HEADER + "1,1," + "x" * (3 << 20): "over 1 MiB",
}


@pytest.mark.parametrize("text", BAD_FILES, ids=BAD_FILES.values())
def test_a_bad_file_is_named(office, text):
    office.deliver(text)
    result = office.run("-p", "skip_limit=100", expect=1)
    assert result["message"].startswith("a.csv")
    assert BAD_FILES[text] in result["message"]
    assert office.ids() == []


def test_an_empty_day_completes(office):
    office.deliver(HEADER)
    result = office.run()
    assert (result["status"], result["read"]) == ("COMPLETED", 0)


def test_files_load_in_name_order_and_share_chunks(each_office):
    each_office.deliver(HEADER + "1,9,\n4,4,\n", "b.csv")
    each_office.deliver(lines(1, 2, 3), "a.csv")
    assert counts(each_office.run("-p", "skip_limit=1")) == (5, 4, 0, 1)
    assert each_office.amounts() == {number: number for number in (1, 2, 3, 4)}
    assert each_office.ask("show")["steps"][0]["commit_count"] == 3
