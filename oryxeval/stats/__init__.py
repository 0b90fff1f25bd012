"""From arrays to intervals. Pure functions."""
