"""WeChat Pay's trade bill: ALL, SUCCESS or REFUND, with today's names or the older ones."""

from tminus.layouts import Count, Layout, Money, Of, Record, Sum, Text, Time

wechat_trade_bill = Layout(
    [
        Time("退款申请时间", optional=True, states="date"),  # a REFUND bill's payments may be older
        Time("交易时间", states="date"),
        Time("退款成功时间", optional=True),
        Text("公众账号ID", optional=True),
        Text("商户号", states="account"),
        Text("特约商户号", aliases=["子商户号"], optional=True),
        Text("设备号", optional=True),
        Text("微信订单号", filled=True),
        Text("商户订单号"),
        Text("用户标识", optional=True, sensitive=True),
        *(Text(name, optional=True) for name in ("交易类型", "交易状态", "付款银行")),
        Text("货币种类", default="CNY"),
        Money("应结订单金额", aliases=["总金额"]),
        Money("代金券金额", aliases=["企业红包金额", "代金券或立减优惠金额"], optional=True),
        Text("微信退款单号", default="0"),
        Text("商户退款单号", optional=True),
        Money("退款金额", optional=True),
        Money("充值券退款金额", aliases=["企业红包退款金额", "代金券或立减优惠退款金额"], optional=True),
        *(Text(name, optional=True) for name in ("退款类型", "退款状态", "商品名称", "商户数据包")),
        Money("手续费", scale=5),
        Text("费率", optional=True),
        Money("订单金额", optional=True),
        Money("申请退款金额", optional=True),
        Text("费率备注", optional=True),
        Money("amount", value=-Of("退款金额") | Of("应结订单金额")),
        Money("fee", value=Of("手续费")),
        Text("currency", value=Of("货币种类")),
    ],
    separator=",",
    prefix="`",
    records=[
        Record(
            "",
            [
                Count(name="总交易单数"),
                Sum("应结订单金额", name="应结订单总金额", aliases=["总交易额"], optional=True),
                Sum("退款金额", name="退款总金额", aliases=["总退款金额"], optional=True),
                Sum(
                    "充值券退款金额",
                    name="充值券退款总金额",
                    aliases=["总企业红包退款金额", "总代金券或立减优惠退款金额"],
                    optional=True,
                ),
                Sum("手续费", name="手续费总金额", optional=True),
                Sum("订单金额", name="订单总金额", optional=True),
                Sum("申请退款金额", name="申请退款总金额", optional=True),
            ],
            under="总交易单数",
        )
    ],
    key=["微信订单号", "微信退款单号"],
    zone="Asia/Shanghai",
)
