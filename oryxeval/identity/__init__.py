"""What an arm or a scorer depends on: its code key, and what its calls read.

There are three steps, and where any of them is in doubt, the call runs.

1. Before any call, `Fingerprinter` works out the key. `reach` follows names from the function,
   through source (`loaded`, `syntax`) and live objects (`values`, `classes`, `natives`), into a
   `graph`. `settings` adds what the project did to its libraries, and `declared` the rest.
2. While calls run, `Tracker` (in `reads`) notes the files and variables that `oryxeval.hook` sees
   them use, and those that they may use unseen (`unseen`, `named`, `commands`). `probes` gives
   each a digest, and `groups` stores them.
3. In a later sweep, `Freshness` says whether a record found by its key still holds.

`left_out` lists all that never counts. `origins` and `run_sources` decide nothing: they name the
files behind a key, for the bill and for matching runs to commits.
"""

from oryxeval.hook import note
from oryxeval.identity import probes
from oryxeval.identity.declared import file_behind_version, hash_files
from oryxeval.identity.fingerprint import Fingerprint, Fingerprinter, changes, differing
from oryxeval.identity.freshness import Checker, Freshness
from oryxeval.identity.keyed import Keyed, PartlyKeyed
from oryxeval.identity.loaded import read_function
from oryxeval.identity.reads import Call, Reader, Tracker, note_again
from oryxeval.identity.run_sources import reads_outside_calls, script_sources, sources

__all__ = [
    "Call",
    "Checker",
    "Fingerprint",
    "Fingerprinter",
    "Freshness",
    "Keyed",
    "PartlyKeyed",
    "Reader",
    "Tracker",
    "changes",
    "differing",
    "file_behind_version",
    "hash_files",
    "note",
    "note_again",
    "probes",
    "read_function",
    "reads_outside_calls",
    "script_sources",
    "sources",
]
