"""From case files to cases, in two steps.

1. `readers.read_sheet` turns a file of any format into a `Sheet`: numbered rows of named values.
   It knows nothing of cases, so label sheets and other tables are read with it too.
2. `load.load` turns a sheet into cases: `routing` decides what each column is, and `references`
   replaces each `@file` with its content.
"""
