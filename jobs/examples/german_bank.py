"""A German bank's CSV: Latin-1, a preamble, decimal commas, and equal rows that are both real."""

from tminus import ChunkStep, Fetch, Job, MultiFileReader, TableWriter
from tminus.layouts import Date, Layout, Money, Record, Text

_DAY = ["%d.%m.%Y", "%d.%m.%y"]
german_bank_csv = Layout(
    [
        *(Date("Buchung", _DAY), Date("Wertstellungsdatum", _DAY, aliases=["Valuta"])),
        *(Text("Auftraggeber/Empfänger", sensitive=True), Text("Buchungstext"), Text("Verwendungszweck")),
        *(Money("Saldo", optional=True), Money("Betrag"), Text("currency", aliases=["Währung 2", "Währung"])),
    ],
    encoding="latin-1",
    decimal_mark=",",
    records=[
        Record("Zeitraum;{} - {}", [Date("from", _DAY), Date("to", _DAY, states="date")], required=False)
    ],
    key=["source_file", "source_line"],
)

files = Fetch("bank", "Umsatzanzeige_{date:%Y%m%d}.csv")
reader, writer = MultiFileReader(files, german_bank_csv), TableWriter(german_bank_csv.table("german_bank"))
german_bank = Job("german_bank", ChunkStep("load", reader=reader, writer=writer))
