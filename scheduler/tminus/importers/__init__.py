"""Moving in from XXL-Job and Spring Batch."""
