"""Imported by the process that children fork from, so that none of them pays for the libraries."""

import gc

import tminus.files.reader
import tminus.runners.child
import tminus.sql.writer  # noqa: F401

gc.freeze()  # or each child's collector would copy every page
