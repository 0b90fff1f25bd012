"""Runs matched to commits: diff, log and bisect."""
