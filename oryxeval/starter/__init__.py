"""The eval that `oryx init` writes."""
