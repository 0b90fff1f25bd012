"""Plan, call, score, record."""
