"""A NACHA file's entries. Addenda are counted, but not loaded."""

from tminus.layouts import Count, Date, Hash, Layout, Money, Of, Record, Sign, Skip, Sum, Text

_CODE = "Transaction Code"
_CREDITS = [f"{account}{kind}" for account in "2345" for kind in "1234"]
_DEBITS = ["55", *(f"{account}{kind}" for account in "2345" for kind in "6789")]


def _controls(count_width: int) -> list[Count | Hash | Sum]:
    return [
        Count(of=["6", "7"], width=count_width),
        Hash("Receiving DFI Identification", width=10),
        Sum("Amount", where={_CODE: _DEBITS}, width=12),
        Sum("Amount", where={_CODE: _CREDITS}, width=12),
    ]


def _of_batch(widths: dict[str, int]) -> list[Text]:
    return [Text(name, width=width, carry=True) for name, width in widths.items()]


nacha = Layout(
    [
        Text(_CODE, width=2),
        Text("Receiving DFI Identification", width=8),
        Text("Check Digit", width=1),
        Text("DFI Account Number", width=17, sensitive=True),
        Money("Amount", width=10, minor=2, filled=True, stored_as="entry_amount"),
        Text("Identification Number", width=15),
        Text("Receiver Name", width=22, sensitive=True),
        Text("Discretionary Data", width=2),
        Text("Addenda Record Indicator", width=1),
        Text("Trace Number", width=15, filled=True, pattern=r"\d{15}"),
        Money("amount", value=Of("Amount"), sign=Sign(_CODE, plus=_CREDITS, minus=_DEBITS)),
        Money("fee", value="0"),
        Text("currency", value="USD"),
    ],
    trimmed=True,
    rows="6",
    records=[
        Record(
            "1",
            [
                Skip(12),
                Text("Immediate Origin", width=10, carry=True),
                Date("File Creation Date", "%y%m%d", width=6, states="date"),
                Skip(4),
                Text("File ID Modifier", width=1, carry=True),
            ],
        ),
        Record(
            "5",
            [
                *_of_batch({"Service Class Code": 3, "Company Name": 16, "Company Discretionary Data": 20}),
                *_of_batch({"Company Identification": 10, "Standard Entry Class Code": 3}),
                *_of_batch({"Company Entry Description": 10, "Company Descriptive Date": 6}),
                Date("Effective Entry Date", "%y%m%d", width=6, carry=True),
                *_of_batch({"Settlement Date": 3, "Originator Status Code": 1}),
                *_of_batch({"Originating DFI Identification": 8, "Batch Number": 7}),
            ],
        ),
        Record("7"),
        Record("8", [Skip(3), *_controls(6)], since="5"),
        Record("9", [Count(of=["5"], width=6), Skip(6), *_controls(8)]),
        Record("9" * 94),
    ],
    key=["Immediate Origin", "File ID Modifier", "Batch Number", "Trace Number"],  # each file numbers anew
)
