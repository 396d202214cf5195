"""Card numbers reach no log, message or alert."""

import pytest

from tests.support.office import DAY

CARD, OTHER = "6200001234567890", "6200009999999999"
DECLARED = """
    from tminus.layouts import Layout, Money, Text
    layout = Layout([Text("id", length=8), Text("card", sensitive=True), Money("amount")])
    table = Table("pay", MetaData(), Column("id", String(8), primary_key=True), Column("card", String(16)),
                  Column("amount", Numeric(10, 2)))
"""
MARKED_IN_THE_TABLE = """
    layout = Delimited()
    table = Table("pay", MetaData(), Column("id", String(8), primary_key=True),
                  Column("card", String(16), info={"sensitive": True}), Column("amount", Numeric(10, 2)))
"""
JOB = """
    def check(item):
        log.info(f"saw {item}")
        if item["id"] == "9":
            raise BadItem(f"refused {item}")
        return item
    pay = Job("pay", load(TableWriter(table), layout=layout, processor=check))
"""


@pytest.mark.parametrize("marking", [DECLARED, MARKED_IN_THE_TABLE], ids=["declared", "table"])
def test_values_are_masked_but_an_export_can_be_mended(office, webhook, marking):
    office.define(marking + JOB)
    office.settings["TMINUS_ALERTS__URLS"] = f"json://{webhook.address}"
    rows = [f"1,{OTHER},1", f"2,{CARD}0,1", f"3,{CARD},x", f"4,x,{CARD},1", f"1,{CARD},1", f"9,{CARD},1"]
    office.deliver("\n".join(["id,card,amount", *rows, ""]))
    told = []
    for arguments, status in (
        (["run", "--dry-run", "--json"], 1),
        (["run"], 1),
        (["run", "-p", "skip_limit=9"], 0),
        (["rejects"], 0),
        (["rejects", "--json"], 0),
        (["logs"], 0),
        (["show", "--json"], 0),
    ):
        told += (
            office.tminus(arguments[0], "pay", "--date", DAY, *arguments[1:], expect=status),
            office.stderr,
        )
    text = str([told, webhook.alerts, office.query("SELECT event FROM tminus_log")])
    assert (CARD[:12] in text, OTHER[:12] in text, "3,************7890,x" in text) == (False, False, True)
    exported = office.tminus("rejects", "pay", "--date", DAY, "--export", "-")
    office.write("fix.csv", exported.replace(f"{CARD},x", f"{CARD},3"))
    assert office.ask("rejects", "--apply", "fix.csv", "--reason", "confirmed")["written"] == 1
    assert office.query("SELECT card FROM pay ORDER BY id") == [(OTHER,), (CARD,)]
