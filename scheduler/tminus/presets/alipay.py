"""Alipay's merchant bill, 业务明细: a zip with the details and their summary."""

from tminus.layouts import Count, Date, Layout, Money, Of, Record, Sum, Summary, Text, Time

_RECEIVED, _DISCOUNT, _REFUND = "商家实收（元）", "商家优惠（元）", {"业务类型": "退款"}

alipay_trade_bill = Layout(
    [
        Text("支付宝交易号", filled=True),
        Text("商户订单号"),
        Text("业务类型"),
        Text("商品名称", optional=True),
        Time("创建时间", optional=True),
        Time("完成时间"),
        *(Text(name, optional=True) for name in ("门店编号", "门店名称", "操作员", "终端号")),
        Text("对方账户", optional=True, sensitive=True),
        Money("订单金额（元）"),
        Money(_RECEIVED, filled=True),
        *(
            Money(f"{name}（元）", optional=True)
            for name in ("支付宝红包", "集分宝", "支付宝优惠", "商家优惠", "券核销金额")
        ),
        Text("券名称", optional=True),
        *(Money(f"{name}（元）", optional=True) for name in ("商家红包消费金额", "卡消费金额")),
        Text("退款批次号/请求号", aliases=["退款批次号"]),
        Money("服务费（元）"),
        Money("分润（元）", optional=True),
        Text("备注", optional=True),
        Money("amount", value=Of(_RECEIVED)),
        Money("fee", value=-Of("服务费（元）")),
        Text("currency", value="CNY"),
    ],
    encoding="gbk",
    separator=",",
    quotes=False,
    strip="\t ",
    records=[
        Record("#账号：[{}]", [Text("account", states="account")]),
        Record("#起始日期：[{}]", [Date("start", "%Y年%m月%d日 %H:%M:%S", states="date")]),
        Record(
            "#交易合计：{}笔，商家实收共{}元，商家优惠共{}元",
            [Count(unless=_REFUND), Sum(_RECEIVED, unless=_REFUND), Sum(_DISCOUNT, unless=_REFUND)],
        ),
        Record("#退款合计：{}笔，商家实收退款共{}元", [Count(where=_REFUND), Sum(_RECEIVED, where=_REFUND)]),
        Record("#"),
    ],
    summary=Summary(
        "*汇总*",
        [Record("合计", [Sum(_RECEIVED, name=_RECEIVED)], under="门店编号")],
        optional=True,
    ),
    key=["支付宝交易号", "退款批次号/请求号"],
    zone="Asia/Shanghai",
)
