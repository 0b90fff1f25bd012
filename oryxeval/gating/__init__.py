"""Gates on stored runs: which runs, under which policy, against which baseline."""
