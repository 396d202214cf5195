"""What tminus keeps in databases: history, leases, the run queue and checkpoints."""
