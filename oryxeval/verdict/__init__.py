"""From a per-case table to a verdict and a gate, as data. No I/O."""
