"""The way back in for rejects."""

from tests.support.office import DAY, HEADER, counts


def export(office):
    office.ask("rejects", "--export", path := office.folder / "rejects.csv")
    return path


def test_mended_rejects_load_once_and_the_counts_add_up(each_office):
    office = each_office
    office.deliver(HEADER + "1,1,\n2,2x,\n3,3x,\n1,9,\n5,5x,\n6,6x,\n")
    office.run("-p", "skip_limit=9")
    path = export(office)
    path.write_bytes(
        path.read_bytes().replace(b"2,2x", b"2,2").replace(b"1,9", b"1,1").replace(b"3,3x", b"3,3y")
    )
    mend = ("rejects", "--apply", path, "--reason", "typos")
    result = office.ask(*mend, expect=1)
    assert (result["written"], result["duplicates"], len(result["still_bad"])) == (1, 1, 1)
    assert office.ask(*mend, expect=1)["written"] == 0
    assert (office.ids(), counts(office.ask("show"))) == ([1, 2], (6, 2, 1, 3))

    first = office.ask("rejects")[0]["id"]
    office.ask("rejects", "--dismiss", first, "--reason", "a test row")
    assert office.query("SELECT state, open_rejects FROM tminus_days") == [("COMPLETED WITH REJECTS", 2)]
    [late] = office.ask(*mend, expect=1)["still_bad"]
    assert (late["line"], late["reason"][:16], path.stat().st_mode & 0o077) == (4, "was dismissed by", 0)
    office.ask("rejects", "--dismiss", "all", "--reason", "sent again tomorrow")
    assert office.query("SELECT state, rejected_count FROM tminus_days") == [("COMPLETED", 3)]
    assert [row["note"] for row in office.ask("rejects", "--all")][:3] == ["typos", "a test row", "typos"]


def test_an_export_holds_no_formula_and_comes_back_whole(office):
    office.deliver(HEADER + "=1+1,x,\n")
    office.run("-p", "skip_limit=1")
    path = export(office)
    assert '"\'=1+1,x,"' in path.read_text()
    path.write_text(path.read_text().replace(",x,", ",1,"))
    office.ask("rejects", "--apply", path, "--reason", "typo")
    assert office.query("SELECT id FROM pay") == [("=1+1",)]
    office.tminus("rejects", "pay", "--date", DAY, "--apply", path, "--reason", "again", expect=3)


def test_an_export_from_before_a_reload_is_refused(office):
    office.deliver(HEADER + "1,x,\n")
    office.run("-p", "skip_limit=1")
    path = export(office)
    path.write_text(path.read_text().replace(",x,", ",1,"))
    office.reload("-p", "skip_limit=1")
    office.tminus("rejects", "pay", "--date", DAY, "--apply", path, "--reason", "typo", expect=2)
    assert "export again" in office.stderr
    assert office.ids() == []


def test_a_row_of_totals_is_loaded_only_once_it_is_edited(office):
    office.deliver(HEADER + "1,1x,\nTotal,1,\n")
    office.run("-p", "skip_limit=2")
    path = export(office)
    for before, after, ids in [("1x", "1", ["1"]), ("Total,1,", "Total,1,oil", ["1", "Total"])]:
        path.write_text(path.read_text().replace(before, after))
        office.ask("rejects", "--apply", path, "--reason", "checked")
        assert office.query("SELECT id FROM pay ORDER BY id") == [(key,) for key in ids]


def test_rows_that_are_applied_together_each_keep_their_own_fate(each_office):
    (office := each_office).deliver(
        HEADER + "1,1,\n" + "".join(f"{key},x{n},\n" for n, key in enumerate("2213456"))
    )
    office.run("-p", "skip_limit=9")
    text = (path := export(office)).read_text()
    for number, amount in enumerate(["2", "2", "9", '""3', "x4", "5", "6"]):
        text = text.replace(f",x{number},", f",{amount},")
    path.write_text(text)
    result = office.ask("rejects", "--apply", path, "--reason", "typos", expect=1)
    assert [result[name] for name in ("written", "duplicates", "unchanged", "exit_status")] == [3, 1, 1, 1]
    assert [row["line"] for row in result["still_bad"]] == [5, 6]
    assert [row["line"] for row in office.ask("rejects")] == [5, 6, 7]
    assert (office.amounts(), counts(office.ask("show"))) == ({1: 1, 2: 2, 5: 5, 6: 6}, (8, 4, 1, 3))


def test_a_processor_judges_each_mended_row(office):
    office.define("""
        def judge(item):
            if item["amount"] == 3:
                raise BadItem("is unlucky")
            return item if item["amount"] else None
        pay = Job("pay", load(processor=judge, skip_limit=3))
    """)
    office.deliver(HEADER + "1,0x,\n2,3x,\n3,4x,\n")
    office.run()
    (path := export(office)).write_text(path.read_text().replace("x,", ","))
    result = office.ask("rejects", "--apply", path, "--reason", "typos", expect=1)
    assert (result["filtered"], [row["reason"] for row in result["still_bad"]]) == (1, ["is unlucky"])
    assert (office.ids(), counts(office.ask("show"))) == ([3], (3, 1, 0, 1))
