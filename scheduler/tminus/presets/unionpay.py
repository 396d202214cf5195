"""UnionPay's ZM file of a merchant's transactions."""

from tminus.layouts import Date, Layout, Money, Of, Record, Sign, Text, Time


def _texts(widths: dict[str, int]) -> list[Text]:
    return [Text(name, width=width) for name, width in widths.items()]


def _signed(name: str) -> Money:
    return Money(name, width=13, minor=2, signs="CD")


unionpay_zm = Layout(
    [
        *_texts({"交易代码": 3, "代理机构标识码": 11, "发送机构标识码": 11, "系统跟踪号": 6}),
        Time("交易传输时间", "%m%d%H%M%S", width=10, states="date"),
        Text("帐号", width=19, sensitive=True),
        Money("交易金额", width=12, minor=2, filled=True),
        *_texts({"商户类别": 4, "终端类型": 2}),
        Text("查询流水号", width=21, filled=True),
        *_texts(
            {
                "旧支付方式": 2,
                "商户订单号": 32,
                "支付卡类型": 2,
                "原始交易的系统跟踪号": 6,
                "原始交易日期时间": 10,
            }
        ),
        _signed("商户手续费"),
        _signed("结算金额"),
        *_texts(
            {"支付方式": 4, "集团商户代码": 15, "交易类型": 2, "交易子类": 2, "业务类型": 6, "帐号类型": 2}
        ),
        *_texts({"账单类型": 4, "账单号码": 32, "交互方式": 1, "原交易查询流水号": 21}),
        Text("商户代码", width=15),
        *_texts(
            {
                "分账入账方式": 1,
                "二级商户代码": 15,
                "二级商户简称": 32,
                "二级商户分账入账金额": 13,
                "清算净额": 13,
            }
        ),
        *_texts({"终端号": 8, "商户自定义域": 32, "优惠金额": 13, "发票金额": 13, "分期付款附加手续费": 12}),
        *_texts({"分期付款期数": 2, "交易介质": 1, "保留域": 131}),  # versions divide the last differently
        Money("amount", value=Of("交易金额"), sign=Sign("交易代码", plus=["S22"], minus=["S30"])),
        Money("fee", value=-Of("商户手续费")),
        Text("currency", value="CNY"),
    ],
    encoding="gbk",
    gap=1,
    file_name=Record(
        "INN{}88ZM_{}", [Date("date", "%y%m%d", states="date"), Text("merchant", states="account")]
    ),
    key=["查询流水号"],
    zone="Asia/Shanghai",
    day_ends="23:00",
)
