"""A Chinese bank's file: GBK, the totals first, no names, a closing pipe and a marker."""

from tminus import ChunkStep, Fetch, Job, MultiFileReader, TableWriter
from tminus.layouts import Count, Layout, Money, Sum, Text, Time

cn_bank_pipe = Layout(
    [
        *(
            Text("银行流水号", filled=True),
            Text("商户订单号"),
            Time("交易时间", "%Y%m%d%H%M%S", states="date"),
        ),
        *(Text("户名", sensitive=True), Money("交易金额"), Money("手续费"), Text("状态")),
    ],
    encoding="gbk",
    separator="|",
    quotes=False,
    header=False,
    first_line=[Count(), Sum("交易金额"), Sum("手续费")],
    key=["银行流水号"],
)

files = Fetch("bank", "BANK_CHK_{date:%Y%m%d}.txt", marker="{file}.ok")
reader, writer = MultiFileReader(files, cn_bank_pipe), TableWriter(cn_bank_pipe.table("bank_pipe"))
bank_pipe = Job("bank_pipe", ChunkStep("load", reader=reader, writer=writer))
