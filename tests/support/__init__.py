"""Real servers on loopback, shared by the tests, the benchmark and the chaos run."""
