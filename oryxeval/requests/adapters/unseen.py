"""Noting that a call reached a service by a way that no adapter sees: a socket or a program."""

import sys
import traceback
from functools import cache

from oryxeval.requests.traffic import CALL, SENDING

_EVENTS = frozenset({"socket.connect", "subprocess.Popen", "os.system", "os.posix_spawn"})
# These run `uname` and the like, when an SDK describes the machine in its headers.
_PROBES = frozenset({"platform", "distro.distro", "ctypes.util", "uuid"})


@cache
def watch() -> None:
    """Start watching, for good: an audit hook cannot be removed. It ignores all but calls."""
    sys.addaudithook(_note_service)


def _note_service(event: str, args: tuple[object, ...]) -> None:
    # A hook outlives its module's globals, which Python sets to None at exit.
    if event in (_EVENTS or ()) and (traffic := CALL.get()) and not SENDING.get():
        frames = traceback.walk_stack(sys._getframe())
        if _PROBES.isdisjoint(frame.f_globals.get("__name__") for frame, _ in frames):
            traffic.services = True
