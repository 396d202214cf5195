"""The verbs that every front calls."""
