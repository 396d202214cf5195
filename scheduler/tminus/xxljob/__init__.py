"""The admin's side of XXL-Job's protocol, versions 2.3 to 3.4, so that its executors work unchanged."""
