"""Stripe's itemized payout reconciliation report."""

from tminus.layouts import Layout, Money, Of, Sum, Text, Time

_PLACES = 3

stripe_payout_itemized = Layout(
    [
        Text("automatic_payout_id", optional=True),
        Time("automatic_payout_effective_at", aliases=["automatic_payout_effective_at_utc"], optional=True),
        Text("balance_transaction_id", filled=True),
        *(Time(name, aliases=[f"{name}_utc"], optional=True) for name in ("created", "available_on")),
        Text("currency", upper=True, filled=True, pattern="[A-Za-z]{3}"),
        Money("gross", scale=_PLACES, filled=True),
        Money("fee", scale=_PLACES),
        Money("net", scale=_PLACES, optional=True),
        *(Text(name, optional=True) for name in ("reporting_category", "source_id", "description")),
        Money("amount", value=Of("gross")),
    ],
    zero_sums=[Of("gross") - Of("fee") - Of("net")],
    from_parameters=[Sum(Of("gross") - Of("fee"), name="payout")],
    key=["balance_transaction_id"],
)
