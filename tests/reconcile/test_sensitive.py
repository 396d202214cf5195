"""Which columns of a break a viewer sees masked."""

import pytest
from sqlalchemy import Column, MetaData, String, Table

from tminus import ChunkStep, Job, MultiFileReader, TableWriter
from tminus.layouts import Layout, Money, Text
from tminus.steps import Reconcile, Side
from tminus.writers import RoutingWriter

LAYOUT = Layout([Text("id"), Text("Card No", sensitive=True), Money("amount")])
TABLE = Table("pay", MetaData(), Column("card", String, info={"sensitive": True}))
QUERY = "SELECT card AS ref FROM pay WHERE day = :date"


@pytest.mark.parametrize(
    ("writer", "source", "key", "options", "masked"),
    [
        (TableWriter("pay"), "pay", "id", {}, []),
        (TableWriter("pay"), "pay", "card_no", {}, ["match_key"]),
        (TableWriter("pay", columns={"pan": "Card No"}), "pay", "pan", {}, ["match_key"]),
        ([TableWriter(TABLE), print], "pay", "ref", {"columns": {"ref": "CARD"}}, ["match_key"]),
        ([RoutingWriter(len, {1: [TableWriter(TABLE)]})], "pay", "card", {}, ["match_key"]),
        (TableWriter(TABLE), QUERY, "ref", {}, ["match_key"]),
        (print, TABLE, "id", {"columns": {"fee": "card"}}, ["statement_fee", "ledger_fee"]),
    ],
)
def test_a_mark_is_followed_from_the_layout_or_the_table(writer, source, key, options, masked):
    load = Job("load", ChunkStep("load", reader=MultiFileReader("*", LAYOUT), writer=writer))
    step = Reconcile(
        "match", statement=Side(source, loaded_by=load, **options), ledger=Side("books"), key=key
    )
    assert step.sensitive(Job("match", step)) == masked
