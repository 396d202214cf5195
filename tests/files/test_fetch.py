"""Which files make up a day, and how they get here."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.support.office import HEADER, NEXT_DAY, counts, lines
from tests.support.proxy import Proxy


@pytest.fixture(params=["file", "sftp"])
def office(office, request):
    if request.param == "sftp":
        office.settings |= request.getfixturevalue("sshd").environment(office.bank)
    return office


def test_the_raw_files_are_kept_with_size_and_hash(office):
    office.define("pay = Job('pay', load(), listeners=[files])")
    sent = office.deliver(lines(1, 2, 3), "A.CSV").read_bytes()
    office.run()
    [file] = office.ask("show")["files"]
    assert (file["name"], file["size"], file["sha256"]) == (
        "A.CSV",
        len(sent),
        hashlib.sha256(sent).hexdigest(),
    )
    assert Path(file["path"]).read_bytes() == sent


def test_a_day_waits_for_its_marker_and_its_files(office):
    assert office.run(expect=4)["status"] == "WAITING"
    path = office.deliver(lines(1), marker=False)
    assert "marker" in office.run(expect=4)["message"]
    path.rename(path.with_name("ok"))
    assert "no file" in office.run(expect=4)["message"]
    office.deliver(lines(1))
    assert counts(office.run()) == (1, 1, 0, 0)


def test_another_dates_file_is_refused(office):
    office.deliver(lines(1, 2))
    office.run()
    office.deliver(lines(7), "a.csv", NEXT_DAY)
    office.deliver(lines(1, 2), "b.csv", NEXT_DAY)
    assert "b.csv: has the same content as a.csv" in office.run(day=NEXT_DAY, expect=1)["message"]
    assert office.ids(NEXT_DAY) == []
    office.define("pay = Job('pay', load(files=Fetch('bank', '{date:%Y%m%d}/*.csv', allow_repeats=True)))")
    assert office.run(day=NEXT_DAY)["written"] == 3


def test_empty_days_may_be_alike(office):
    office.deliver(HEADER)
    office.deliver(HEADER, day=NEXT_DAY)
    assert [office.run()["status"], office.run(day=NEXT_DAY)["status"]] == ["COMPLETED"] * 2


def test_a_second_copy_counts_as_duplicates_even_with_no_key(office):
    office.query("CREATE TABLE loose (business_date DATE, id TEXT, amount TEXT, memo TEXT)")
    office.define("pay = Job('pay', load(TableWriter('loose')))")
    office.deliver(lines(1, 2, 3))
    office.deliver(lines(1, 2, 3), "copy of a.csv")
    assert counts(office.run()) == (6, 3, 3, 0)
    assert office.ids(table="loose") == [1, 2, 3]


def test_a_small_copy_that_a_power_cut_has_torn_is_fetched_again(office):
    office.deliver(lines(1, 2, 3) + "4,x,\n")
    office.run(expect=1)
    (copy := Path(office.ask("show")["files"][0]["path"])).write_bytes(
        copy.read_bytes().replace(b"3.00", b"0.00")
    )
    office.run("-p", "skip_limit=1")
    assert office.amounts() == {1: 1, 2: 2, 3: 3}


def test_a_resume_fetches_only_what_has_changed(office):
    office.deliver(lines(1, 2))
    office.deliver(HEADER + "3,x,\n", "b.csv")
    assert office.run(expect=1)["written"] == 2
    office.deliver(lines(3), "b.csv")
    office.deliver(lines(4), "c.csv")
    assert counts(office.run()) == (4, 4, 0, 0)
    log = [json.loads(line) for line in office.stderr.splitlines()]
    fetched = [line["file"] for line in log if line["event"] == "fetched"]
    assert fetched == ["b.csv", "c.csv"]


@pytest.mark.parametrize(("name", "words"), [("b.csv", "b.csv has changed"), ("a.csv", "a.csv is new")])
def test_a_change_under_committed_work_needs_a_reload(office, name, words):
    office.deliver(lines(1, 2) + "3,x,\n", "b.csv")
    office.run(expect=1)
    office.deliver(lines(7, 8, 9), name)
    message = office.run("-p", "skip_limit=1", expect=1)["message"]
    assert words in message
    assert "--reload" in message
    assert office.ids() == [1, 2]


def test_a_reload_uses_the_kept_copy_of_a_removed_file_and_one_that_came_by_mail(office):
    office.deliver(lines(1, 2))
    office.deliver(lines(3), "b.csv")
    office.run()
    (office.bank / "20260102/a.csv").unlink()
    office.reload("--files", office.write("mail/b.csv", lines(4)).parent)
    assert office.ids() == [1, 2, 4]


def test_a_cut_connection_resumes(each_office, sshd):
    text = lines(*range(60_000))
    each_office.deliver(text)
    with Proxy(sshd.port) as proxy:
        each_office.settings |= sshd.environment(each_office.bank, port=proxy.port)
        proxy.cut_after(len(text) // 2)
        assert each_office.run("-p", "chunk_size=5000")["written"] == 60_000
    assert proxy.cuts == 1
