"""What a job raises, and what its own code may."""

lazy from tminus.core.errors import AlreadyComplete, BadItem, NotYet, Refused, TminusError, UsageError

__all__ = ["AlreadyComplete", "BadItem", "NotYet", "Refused", "TminusError", "UsageError"]
