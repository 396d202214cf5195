"""All that it takes to declare a layout. They stand apart, as SQLAlchemy has some of the same names."""

from tminus.files.declared.columns import Date, Integer, Money, Skip, Text, Time
from tminus.files.declared.formulas import Of, Sign
from tminus.files.declared.layout import Layout
from tminus.files.declared.records import Checksum, Count, Hash, Record, Sum, Summary

__all__ = [
    "Checksum",
    "Count",
    "Date",
    "Hash",
    "Integer",
    "Layout",
    "Money",
    "Of",
    "Record",
    "Sign",
    "Skip",
    "Sum",
    "Summary",
    "Text",
    "Time",
]
