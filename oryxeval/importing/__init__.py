"""Results that other tools made, brought into the store as runs.

1. `sources.read_runs` picks a reader (`inspect_log`, `promptfoo_output`, `report` or `table`). Each
   gives the plain `ImportedRun`s of `runs.py`, and knows nothing of the store.
2. `options.adjust` applies what the user said: names, scores, the commit and the date.
3. `recording.import_runs` removes credentials, makes a verdict and stores the records.

Imported records are filed under a scope that no code has, so no sweep finds them.
"""
