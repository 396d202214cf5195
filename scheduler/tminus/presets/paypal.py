"""PayPal's settlement report, in one part or several."""

from tminus.layouts import Count, Date, Integer, Layout, Money, Of, Record, Sign, Skip, Sum, Text, Time

_TIME = "%Y/%m/%d %H:%M:%S %z"
_GROSS, _GROSS_SIDE, _FEE_SIDE = (
    "Gross Transaction Amount",
    "Transaction Debit or Credit",
    "Fee Debit or Credit",
)
_BY_CURRENCY: list[Text | Sum] = [
    Text("currency"),
    Sum(_GROSS, where={_GROSS_SIDE: "CR"}, per="currency"),
    Sum(_GROSS, where={_GROSS_SIDE: "DR"}, per="currency"),
    Sum("Fee Amount", where={_FEE_SIDE: "CR"}, per="currency"),
    Sum(-Of("Fee Amount"), where={_FEE_SIDE: "DR"}, per="currency"),
]

paypal_stl = Layout(
    [
        Text("Transaction ID", filled=True),
        *(
            Text(name, optional=True)
            for name in ("Invoice ID", "PayPal Reference ID", "PayPal Reference ID Type")
        ),
        Text("Transaction Event Code", filled=True),
        Time("Transaction Initiation Date", _TIME, optional=True),
        Time("Transaction Completion Date", _TIME),
        Text(_GROSS_SIDE),
        Money(_GROSS, minor=2, filled=True),  # hundredths, of a yen too
        Text("Gross Transaction Currency", filled=True),
        Text(_FEE_SIDE),
        Money("Fee Amount", minor=2, sign=Sign(_FEE_SIDE, plus=["CR"], minus=["DR"])),
        *(Text(name, optional=True) for name in ("Fee Currency", "Custom Field")),
        Text("Consumer ID", optional=True, sensitive=True),
        *(Text(name, optional=True) for name in ("Payment Tracking ID", "Store ID", "Bank Reference ID")),
        *(Money(f"Credit {name} Fee", minor=2, optional=True) for name in ("Transactional", "Promotional")),
        Text("Credit Term", optional=True),
        Money("amount", value=Of(_GROSS), sign=Sign(_GROSS_SIDE, plus=["CR"], minus=["DR"])),
        Money("fee", value=-Of("Fee Amount")),
        Text("currency", value=Of("Gross Transaction Currency")),
    ],
    separator=",",
    header="CH",
    rows="SB",
    records=[
        Record("RH"),
        Record("FH", [Integer("part", states="part")]),
        Record(
            "SH",
            [Date("start", _TIME, states="date"), Skip(), Text("Account ID", states="account", carry=True)],
        ),
        Record("SF", _BY_CURRENCY, since="SH"),
        Record("SC", [Count()], since="SH"),
        Record("RF", _BY_CURRENCY, since="RH"),
        Record("RC", [Count()], since="RH"),
        Record("FF", [Count()]),
    ],
    key=["Account ID", "Transaction ID", "Transaction Event Code"],
)
