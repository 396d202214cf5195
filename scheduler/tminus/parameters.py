"""What declares a job's parameters."""

lazy from tminus.core.parameters import ACCOUNT, BUSINESS_DATE, RUN_ID, SHARD, Parameter

__all__ = ["ACCOUNT", "BUSINESS_DATE", "RUN_ID", "SHARD", "Parameter"]
