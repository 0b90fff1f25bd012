"""What an arm or a scorer depends on: its code key, and what its calls read.

`Fingerprinter` works out the key before any call, `Tracker` follows the calls' reads, and
`Freshness` says whether a stored record still holds. Where any of them is in doubt, the call runs.
"""

from oryxeval import hook
from oryxeval.hook import note
from oryxeval.identity import probes
from oryxeval.identity.fingerprint import Fingerprint, Fingerprinter, changes, differing
from oryxeval.identity.freshness import Checker, Freshness
from oryxeval.identity.keyed import Keyed, PartlyKeyed
from oryxeval.identity.loaded import read_function
from oryxeval.identity.reads import Call, Reader, Tracker, note_again
from oryxeval.identity.sources import reads_outside_calls, script_sources, sources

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
    "hook",
    "note",
    "note_again",
    "probes",
    "read_function",
    "reads_outside_calls",
    "script_sources",
    "sources",
]
