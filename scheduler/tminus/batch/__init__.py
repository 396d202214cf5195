"""Jobs, steps and the chunk loop."""
