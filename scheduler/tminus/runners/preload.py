"""Imported by the process that children fork from, so that none of them pays for the libraries."""

import gc

import tminus.batch.launcher
import tminus.files.day
import tminus.files.layouts.records
import tminus.files.open_files
import tminus.files.reader
import tminus.runners.child
import tminus.sql.creation
import tminus.sql.open_table
import tminus.sql.writer  # noqa: F401
from tminus.core.settings import Settings
from tminus.store.spring_tables import spring_tables

spring_tables(Settings().table_prefix)
gc.freeze()  # or each child's collector would copy every page
