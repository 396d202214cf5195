"""Adyen's settlement details report: one file for each payout."""

from tminus.layouts import Layout, Money, Of, Text, Time

_PLACES = 4

adyen_settlement_details = Layout(
    [
        Text("Company Account", optional=True),
        Text("Merchant Account", length=100, states="account", filled=True),
        Text("Psp Reference"),
        *(Text(name, optional=True) for name in ("Merchant Reference", "Payment Method")),
        Time("Creation Date", zone_from="TimeZone"),
        *(Text(name) for name in ("TimeZone", "Type")),
        *(Text(name, optional=True) for name in ("Modification Reference", "Gross Currency")),
        *(Money(f"Gross {side} (GC)", scale=_PLACES, optional=True) for side in ("Debit", "Credit")),
        Text("Exchange Rate", optional=True),
        Text("Net Currency", pattern="[A-Z]{3}"),
        *(Money(f"Net {side} (NC)", scale=_PLACES) for side in ("Debit", "Credit")),
        *(
            Money(f"{name} (NC)", scale=_PLACES, optional=True)
            for name in ("Commission", "Markup", "Scheme Fees", "Interchange")
        ),
        *(
            Text(name, optional=True)
            for name in ("Payment Method Variant", "Modification Merchant Reference")
        ),
        Text("Batch Number", filled=True),
        *(Text(f"Reserved{number}", optional=True) for number in range(4, 11)),
        Money("amount", value=Of("Net Credit (NC)") - Of("Net Debit (NC)")),
        Money(
            "fee",
            value=Of("Commission (NC)") + Of("Markup (NC)") + Of("Scheme Fees (NC)") + Of("Interchange (NC)"),
        ),
        Text("currency", value=Of("Net Currency")),
    ],
    zero_sums=[Of("amount")],  # with the payout's own row
    key=["Merchant Account", "Batch Number", "source_line"],  # two fees may be alike
)
