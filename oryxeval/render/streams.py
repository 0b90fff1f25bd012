"""Printing where the encoding is not Unicode, as in a pipe on Windows."""

import codecs
import io
import sys

_HANDLER = "oryx-spell-out"
_PLAIN = {
    "−": "-",
    "×": "x",
    "·": "-",
    "…": "...",
    "→": "->",
    "≥": ">=",
    "≤": "<=",
    "±": "+/-",
    "Δ": "diff",
    "≈": "~",
    "─": "-",
    "●": "o",
}


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    spelt = (_PLAIN.get(char) or char.encode("unicode_escape").decode() for char in lacking)
    return "".join(spelt), error.end


codecs.register_error(_HANDLER, _spell_out)


def spell_out_what_streams_lack() -> None:
    """From now on, a character that stdout or stderr cannot encode is written in ASCII."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)


def printable(text: str) -> str:
    """The text as stdout can take it, for a program whose streams are not ours to change."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _HANDLER).decode(encoding)
