"""The formats of files, and all that it takes to declare one."""

lazy from tminus.files.declared.columns import Date, Integer, Money, Skip, Text, Time
lazy from tminus.files.declared.formulas import Of, Sign
lazy from tminus.files.declared.layout import Layout
lazy from tminus.files.declared.records import Checksum, Count, Hash, Record, Sum, Summary
lazy from tminus.files.layouts.fixed_width import FixedWidth
lazy from tminus.files.layouts.json_lines import JsonLines
lazy from tminus.files.layouts.parquet import Parquet
lazy from tminus.files.layouts.xlsx import Xlsx

__all__ = [
    "Checksum",
    "Count",
    "Date",
    "FixedWidth",
    "Hash",
    "Integer",
    "JsonLines",
    "Layout",
    "Money",
    "Of",
    "Parquet",
    "Record",
    "Sign",
    "Skip",
    "Sum",
    "Summary",
    "Text",
    "Time",
    "Xlsx",
]
