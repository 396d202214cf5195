"""Made-up files of each preset's format, of any length, for 2026-03-10. Each row is a sale or a refund."""

import random
import zipfile
from dataclasses import dataclass
from decimal import Decimal
from itertools import batched

from tests.support.server import ROOT

DAY = "2026-03-10"
_GOODS = ["测试咖啡豆 250g", "演示课程A", "示例月卡", "样品帆布袋"]


@dataclass(frozen=True, slots=True)
class Sale:
    number: int
    cents: int  # a refund's are negative, and so is its fee
    fee: int

    @property
    def clock(self):
        return f"{self.number // 3600 % 23:02}:{self.number // 60 % 60:02}:{self.number % 60:02}"


def sales(count):
    chance = random.Random(count)
    amounts = (chance.randrange(200, 300_000) * (-1 if number % 9 == 4 else 1) for number in range(count))
    return [Sale(number, cents, int(cents * 0.006)) for number, cents in enumerate(amounts)]


def major(cents):
    return f"{'-' * (cents < 0)}{abs(cents) // 100}.{abs(cents) % 100:02}"


def total(rows):
    return Decimal(sum(row.cents for row in rows)) / 100


def _sample_line(name, number):
    return (ROOT / "tests/samples" / name).read_text(encoding="utf-8-sig").splitlines()[number]


def _write(path, lines, encoding="utf-8", end="\n"):
    with path.open("w", encoding=encoding, newline="") as file:
        file.writelines(line + end for line in lines)
    return [path]


def _sums(rows):
    return sum(max(row.cents, 0) for row in rows), sum(max(-row.cents, 0) for row in rows)


def wechat_trade_bill(folder, rows):
    def lines():
        yield _sample_line("wechat_1900000000_ALL_2026-03-10.csv", 0)
        for row in rows:
            paid, back = major(max(row.cents, 0)), major(max(-row.cents, 0))
            state, refund = ("REFUND", f"503{row.number:026}") if row.cents < 0 else ("SUCCESS", "0")
            yield (
                f"`{DAY} {row.clock},`wx0000example00000,`1900000000,`0,`,`420000{row.number:022},`{row.number:013},"
                f"`oEXAMPLE{row.number * 7919:020},`NATIVE,`{state},`ICBC_DEBIT,`CNY,`{paid},`0.00,`{refund},`0,"
                f"`{back},`0.00,`,`,`{_GOODS[row.number % 4]},`,`{major(row.fee)}000,`0.60%,`{paid},`{back},`"
            )
        paid, back = map(major, _sums(rows))
        yield _sample_line("wechat_1900000000_ALL_2026-03-10.csv", -2)
        yield f"`{len(rows)},`{paid},`{back},`0.00,`{major(sum(row.fee for row in rows))}000,`{paid},`{back}"

    return _write(folder / "wechat.csv", lines(), "utf-8-sig", "\r\n")


def alipay_trade_bill(folder, rows, parts=1):
    with zipfile.ZipFile(ROOT / "tests/samples/20880000000000000156_20260310.csv.zip") as sample:
        details, summary = (sample.read(name).decode("gbk").splitlines() for name in sample.namelist())

    def lines(rows):
        yield from details[:5]
        for row in rows:
            kind, refund = ("退款", f"RF{row.number}") if row.cents < 0 else ("交易", "")
            yield (
                f"2026031022{row.number:018}\t,A{row.number:013}\t,{kind}\t,{_GOODS[row.number % 4]},{DAY} {row.clock},"
                f"{DAY} {row.clock},\t,\t,\t,\t,*示例(u{row.number % 999}***@example.com)\t,{major(row.cents)},"
                f"{major(row.cents)},0.00,0.00,0.00,0.00,0.00,,0.00\t,0.00,{refund}\t,{major(-row.fee)},0.00,"
            )
        (paid, back), refunds = _sums(rows), sum(row.cents < 0 for row in rows)
        yield f"#交易合计：{len(rows) - refunds}笔，商家实收共{major(paid)}元，商家优惠共0.00元"
        yield f"#退款合计：{refunds}笔，商家实收退款共{major(-back)}元，商家优惠退款共0.00元"

    with zipfile.ZipFile(
        path := folder / "alipay.csv.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=6
    ) as archive:
        archive.writestr(
            "业务明细(汇总).csv", "\r\n".join(summary).replace("5547.31", str(total(rows))).encode("gbk")
        )
        for part in range(parts):
            [plain] = _write(folder / "plain", lines(rows[part::parts]), "gbk", "\r\n")
            archive.write(plain, f"业务明细_{part}.csv")
            plain.unlink()
    return [path]


def unionpay_zm(folder, rows):
    sample = (ROOT / "tests/samples/INN26031088ZM_777000000000001").read_text("gbk").splitlines()

    def signed(cents):
        return f"{'C' if cents > 0 else 'D' if cents else ' '}{abs(cents):012}"

    def line(row):
        like = sample[row.number % len(sample)]
        return (
            f"{'S30' if row.cents < 0 else 'S22'}{like[3:35]}0310{row.clock.replace(':', '')} "
            f"620000{row.number:013} {abs(row.cents):012}{like[78:87]}{row.number:021}{like[108:166]}"
            f"{signed(-row.fee)} {signed(row.cents - row.fee)}{like[193:]}"
        )

    return _write(folder / "INN26031088ZM_777000000000001", map(line, rows), "gbk", "\r\n")


def paypal_stl(folder, rows, part_rows=1_000_000, repeats_head=False):
    report, _part, section, names = (_sample_line("STL-20260310.01.009.CSV", number) for number in range(4))
    parts = list(batched(rows, part_rows, strict=False)) or [()]

    def currency(row):
        return "JPY" if row.number % 5 == 0 else "USD"

    def footers(kind):
        for code in sorted(set(map(currency, rows))):
            own = [row for row in rows if currency(row) == code]
            fees = sum(max(-row.fee, 0) for row in own), sum(max(row.fee, 0) for row in own)
            yield ",".join(
                map(str, (f'"{kind}F"', f'"{code}"', *_sums(own), *fees, *['"CR"', 0] * 6, len(own)))
            )
        yield f'"{kind}C",{len(rows)}'

    def lines(number, own):
        has_head = number == 1 or repeats_head
        yield from [report] * has_head + [f'"FH",{number:02}'] + [section, names] * has_head
        for row in own:
            code, side, fee_side = ("T1107", "DR", "CR") if row.cents < 0 else ("T0006", "CR", "DR")
            time = f"2026/03/10 {row.clock} -0700"
            yield (
                f'"SB","{row.number:017}","INV-{row.number}","","","{code}",{time},{time},"{side}",{abs(row.cents)},'
                f'"{currency(row)}","{fee_side}",{abs(row.fee)},"{currency(row)}","","C{row.number:012}","","","",,,'
            )
        yield from [*footers("S"), *footers("R")] if number == len(parts) else ()
        yield f'"FF",{len(own)}'

    return [
        _write(folder / f"STL-20260310.{number:02}.009.CSV", lines(number, own), "utf-8-sig")[0]
        for number, own in enumerate(parts, 1)
    ]


def adyen_settlement_details(folder, rows):
    """The last row becomes the payout."""

    def lines():
        yield _sample_line("settlement_detail_report_batch_41.csv", 0)
        for row in rows[:-1]:
            kind, sides = (
                ("Refunded", f"{major(-row.cents)},")
                if row.cents < 0
                else ("Settled", f",{major(row.cents)}")
            )
            yield (
                f"ExampleCo,ExampleShopECOM,{row.number:016},order-{row.number},visa,{DAY} {row.clock},CET,{kind},"
                f"M{row.number:015},EUR,{sides},1,EUR,{sides},,{major(abs(row.fee))},0.01,0.03,visadebit,,41,,,,,,,"
            )
        yield f"ExampleCo,ExampleShopECOM,,,,{DAY} 23:59:59,CET,MerchantPayout,TX1,EUR,,,,EUR,{total(rows[:-1])},,,,,,,,41,,,,,,,"

    return _write(folder / "settlement_detail_report_batch_41.csv", lines())


def stripe_payout_itemized(folder, rows):
    def lines():
        yield _sample_line("stripe_payout_itemized_2026-03-10.csv", 0)
        for row in rows:
            yield (
                f"po_qhGdBsczbwdev1gkF7Du8c3p,2026-03-12 00:00:00,txn_{row.number:024},{DAY} {row.clock},"
                f"2026-03-12 00:00:00,usd,{major(row.cents)},{major(row.fee)},{major(row.cents - row.fee)},charge,"
                f"ch_{row.number * 7919:024},Order {row.number}"
            )

    return _write(folder / "stripe.csv", lines())


def nacha(folder, rows, batch_rows=500):
    top, head = (_sample_line("ACH_20260310.ach", number) for number in range(2))

    def controls(own, width):
        (credits_, debits), count = _sums(own), len(own) + sum(row.number % 4 == 0 for row in own)
        routing = sum(99_900_000 + row.number % 99_999 for row in own) % 10**10
        return f"{count:0{width}}{routing:010}{debits:012}{credits_:012}"

    def lines():
        yield top
        batches = list(batched(rows, batch_rows, strict=False))
        for number, own in enumerate(batches, 1):
            yield f"{head[:87]}{number:07}"
            for row in own:
                has_addenda, code = row.number % 4 == 0, 27 if row.cents < 0 else 22
                yield (
                    f"6{code}{99_900_000 + row.number % 99_999}1{row.number * 7919:<17}{abs(row.cents):010}"
                    f"CUST{row.number:<11}SAMPLE PAYEE {row.number:<9}  {has_addenda:d}99900001{row.number:07}"
                )
                yield from [f"705INVOICE {row.number:<72}0001{row.number:07}"] * has_addenda
            yield f"8200{controls(own, 6)}1000000001{'':25}99900001{number:07}"
        yield f"9{len(batches):06}000000{controls(rows, 8)}"
        yield "9" * 94

    return _write(folder / "ACH.ach", lines(), "ascii", "\r\n")
