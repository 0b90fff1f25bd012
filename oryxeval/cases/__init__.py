"""From case files to cases."""
