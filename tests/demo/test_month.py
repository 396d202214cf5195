"""The demo's own plugin is text, so neither the linter nor the type checker sees it."""

import pytest

from tminus.demo.month import PAYOUTS
from tminus.testing import run_handler


@pytest.mark.parametrize(("account", "status"), [("M001", "COMPLETED"), ("M003", "WAITING")])
def test_the_payouts_run_and_one_merchant_is_late(account, status):
    plugin = {}
    exec(PAYOUTS.format(late="2026-01-02"), plugin)
    assert run_handler(plugin["pay_out"], "2026-01-02", parameters={"account": account}).status == status
