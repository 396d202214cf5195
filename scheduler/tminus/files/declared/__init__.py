"""Layouts that are declared: records, typed columns and control totals."""
