"""The providers' own formats, declared as any layout is."""

from tminus.layouts import Layout
from tminus.presets.adyen import adyen_settlement_details as adyen_settlement_details
from tminus.presets.alipay import alipay_trade_bill as alipay_trade_bill
from tminus.presets.nacha_file import nacha as nacha
from tminus.presets.paypal import paypal_stl as paypal_stl
from tminus.presets.stripe import stripe_payout_itemized as stripe_payout_itemized
from tminus.presets.unionpay import unionpay_zm as unionpay_zm
from tminus.presets.wechat import wechat_trade_bill as wechat_trade_bill

PRESETS = {name: value for name, value in vars().items() if isinstance(value, Layout)}
