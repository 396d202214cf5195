"""Tables that tminus makes, and tables that a DBA made."""

import uuid
from decimal import Decimal

import pytest

from tests.support.office import DAY, HEADER, NEXT_DAY, counts, lines

GENERATED = {"sqlite": "INTEGER PRIMARY KEY", "postgresql": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"}


def money(kind):
    return "DECIMAL_TEXT(10, 2)" if kind == "sqlite" else "DECIMAL(10, 2)"


def test_duplicates_are_counted_and_conflicts_rejected(each_office):
    each_office.deliver(HEADER + "1,1,\n1,1.0,\n2,2,\n1,1.00,\n2,2,x\n3,3,\n3,4,\na,1,\nA,1,\na ,1,\n")
    assert counts(each_office.run("-p", "skip_limit=2")) == (10, 6, 2, 2)
    assert [(reject["line"], reject["column"]) for reject in each_office.ask("rejects")] == [
        (6, "memo"),
        (8, "amount"),
    ]


def test_one_reject_more_than_the_limit_rolls_its_chunk_back(each_office):
    each_office.deliver(HEADER + "1,1,\n2,x,\n3,3,\n4,y,\n5,5,\n")
    result = each_office.run("-p", "skip_limit=1", expect=1)
    assert result["message"].startswith("a.csv:5: amount must be a decimal number, found 'y'")
    assert (counts(result), each_office.ids()) == ((2, 1, 0, 1), [1])
    each_office.run("-p", "skip_limit=1", expect=1)  # the limit counts over the instance
    assert counts(each_office.run("-p", "skip_limit=2")) == (5, 3, 0, 2)


def test_every_type_is_stored_exactly_and_known_again(each_office):
    each_office.define("""
        kinds = dict(big=Numeric(38, 10), wide=Numeric(50, 2), n=BigInteger, small=SmallInteger, flag=Boolean,
            day=Date, at=DateTime, instant=DateTime(timezone=True), clock=Time, uid=Uuid, doc=JSON,
            rate=Float, note=Text, side=Enum("buy", "sell", name="side"))
        wide = Table("kinds", MetaData(), Column("id", Integer, primary_key=True, autoincrement=False),
            *(Column(name, kind) for name, kind in kinds.items()))
        pay = Job("pay", load(TableWriter(wide, floats=["rate"]), chunk_size=1))
    """)
    big, wide = "-9999999999999999999999999999.0000000001", "1" * 48 + ".01"
    row = (
        f"1,{big},{wide},-9223372036854775808,7,yes,2024-02-29,2026-01-02 03:04:05.000006,"
        f'2026-01-02T08:00:00+08:00,23:59:59.5,{uuid.UUID(int=7)},"{{""a"": 1.5}}",0.1,é,buy\n'
    )
    empty = "2" + "," * 14 + "\n"
    header = "id,big,wide,n,small,flag,day,at,instant,clock,uid,doc,rate,note,side\n"
    each_office.deliver(header + (row + empty) * 2)
    assert counts(each_office.run()) == (4, 2, 2, 0)
    [stored] = each_office.query("SELECT big, wide, n, at FROM kinds WHERE id = 1")
    assert [*map(Decimal, stored[:3]), str(stored[3])] == [
        *(Decimal(big), Decimal(wide), -(2**63)),
        "2026-01-02 03:04:05.000006",
    ]


@pytest.mark.parametrize("database_kind", ["postgresql"])
@pytest.mark.parametrize("scale", [0, 2, 3, 5, 9])
def test_binary_decimals_are_exact(each_office, scale):
    each_office.query(f"CREATE TABLE t (id TEXT, amount NUMERIC(38, {scale}), memo TEXT)")
    each_office.define("pay = Job('pay', load(TableWriter('t'), chunk_size=500))")
    digits = [f"{sign}{d}{'0' * n}" for sign in "+-" for d in ("1", "9" * 9, "10001") for n in range(30)]
    values = [Decimal(f"{number}e-{scale}") for number in [*digits, "0"]]
    each_office.deliver(HEADER + "".join(f"{n:03},{value:f},\n" for n, value in enumerate(values)))
    each_office.run()
    assert [amount for (amount,) in each_office.query("SELECT amount FROM t ORDER BY id")] == values


def test_a_dbas_table_is_filled_from_headers_parameters_and_constants(each_office, database_kind):
    each_office.query(f"""
        CREATE TABLE ledger (
            pk {GENERATED.get(database_kind, "BIGINT AUTO_INCREMENT PRIMARY KEY")},
            settled DATE NOT NULL, bank VARCHAR(4) NOT NULL, ref VARCHAR(8) NOT NULL,
            gross {money(database_kind)} NOT NULL, state VARCHAR(8) NOT NULL DEFAULT 'new',
            UNIQUE (bank, ref))
    """)
    each_office.define("""
        columns = {"settled": Param("date"), "bank": Const("A"), "ref": "ID", "gross": "amount"}
        pay = Job("pay", load(TableWriter("LEDGER", columns=columns, ignore=["memo"])))
    """)
    each_office.deliver(lines(1, 2, 3) + "4,x,\n" + "1,1,\n")
    each_office.run(expect=1)
    each_office.query("UPDATE ledger SET state = 'matched'")
    assert counts(each_office.run("-p", "skip_limit=1")) == (5, 3, 1, 1)
    rows = each_office.query("SELECT settled, bank, ref, state FROM ledger ORDER BY pk")
    assert [tuple(map(str, row)) for row in rows] == [
        (DAY, "A", "1", "matched"),
        (DAY, "A", "2", "matched"),
        (DAY, "A", "3", "new"),
    ]


def test_a_key_that_the_table_does_not_enforce(each_office, database_kind):
    each_office.query(f"CREATE TABLE t (business_date DATE, id VARCHAR(8), amount {money(database_kind)})")
    each_office.define("pay = Job('pay', load(TableWriter('t', key=['business_date', 'id'])))")
    each_office.deliver(lines(1, 2, 3, 4, 5, 6, 1, 7, 7) + "2,9,\n")
    assert counts(each_office.run("-p", "skip_limit=1")) == (10, 7, 2, 1)
    assert each_office.ids(table="t") == [1, 2, 3, 4, 5, 6, 7]


def test_what_the_database_refuses_is_found_by_bisection(each_office):
    each_office.query("CREATE TABLE parent (id INTEGER PRIMARY KEY)")
    each_office.query("INSERT INTO parent VALUES (1), (2), (3), (4), (6), (7)")
    each_office.query("CREATE TABLE t (id INTEGER CHECK (id <> 3), FOREIGN KEY (id) REFERENCES parent (id))")
    each_office.define("pay = Job('pay', load(TableWriter('t'), chunk_size=7, skip_limit=2))")
    each_office.deliver(lines(*range(1, 8)))
    assert counts(each_office.run()) == (7, 5, 0, 2)
    assert [reject["raw"] for reject in each_office.ask("rejects")] == ["3,3.00,", "5,5.00,"]


@pytest.mark.parametrize("database_kind", ["mariadb", "mysql"])
def test_a_collation_that_ignores_case_loses_no_row_in_silence(each_office):
    each_office.query("CREATE TABLE t (id VARCHAR(8) PRIMARY KEY, memo VARCHAR(8)) CHARSET latin1")
    each_office.define("pay = Job('pay', load(TableWriter('t'), chunk_size=1, skip_limit=2))")
    each_office.deliver("id,memo\na,x\nA,x\nb,日\nc,é\n")
    assert counts(each_office.run()) == (4, 2, 0, 2)
    assert each_office.query("SELECT * FROM t") == [("a", "x"), ("c", "é")]


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_enums_domains_and_odd_names(each_office):
    each_office.query("""
        CREATE SCHEMA books; CREATE TYPE side AS ENUM ('buy', 'sell');
        CREATE DOMAIN price AS NUMERIC(10, 2) CHECK (VALUE > 0);
        CREATE TABLE books."Odd %s" (side side, "Net %" price, "order" CHAR(3) PRIMARY KEY)
    """)
    each_office.define("pay = Job('pay', load(TableWriter('books.Odd %s'), skip_limit=3))")
    each_office.deliver("side,Net %,order\nbuy,1.5,a\nhold,1,b\nsell,-1,c\nsell,1.005,d\nbuy,1.50,a \n")
    assert counts(each_office.run()) == (5, 1, 1, 3)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ("id VARCHAR(8), amount DOUBLE PRECISION", "would round money"),
        ("id VARCHAR(8), branch VARCHAR(8) NOT NULL", "lacks branch"),
    ],
)
def test_an_unsafe_table_is_refused_before_the_first_row(each_office, columns, words):
    each_office.query(f"CREATE TABLE t ({columns})")
    each_office.define("pay = Job('pay', load(TableWriter('t')))")
    each_office.deliver(lines(1))
    child = each_office.start("run", "pay", "--date", DAY).wait()
    assert child.status in (1, 2)
    assert words in child.output["stdout"]
    assert each_office.query("SELECT * FROM t") == []


@pytest.mark.parametrize("database_kind", ["mariadb", "mysql"])
def test_an_engine_without_transactions_is_refused(each_office):
    each_office.query("CREATE TABLE t (id VARCHAR(8)) ENGINE=MyISAM")
    each_office.define("pay = Job('pay', load(TableWriter('t')))")
    each_office.deliver(lines(1))
    assert "ENGINE=InnoDB" in each_office.run(expect=2)["message"]


def test_a_missing_table_is_named_with_the_nearest(office):
    office.query("CREATE TABLE ledger (id TEXT)")
    office.define("pay = Job('pay', load(TableWriter('leger')))")
    office.deliver(lines(1))
    assert "did you mean 'ledger'" in office.run(expect=2)["message"]


def test_a_date_in_the_file_must_be_the_runs(office):
    office.deliver(f"business_date,id,amount,memo\n{DAY},1,1,\n{NEXT_DAY},2,2,\n")
    assert counts(office.run("-p", "skip_limit=1")) == (2, 1, 0, 1)
