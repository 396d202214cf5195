"""Settings, errors, logging, parameters and statuses."""
