"""Placeholders that stand for credentials in stored text, and can be turned back.

A placeholder names its credential by a digest, so a process that knows the credential gets the
very text back, and no other can. A credential is also found as JSON, URLs and base64 write it; the
placeholder then names that form too.
"""

import hashlib
import json
import re
import threading
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import cache
from urllib.parse import quote

MARK = "[redacted"

_PLACEHOLDER = re.compile(r"\[redacted:([0-9a-f]{16})(?:\.(\d))?\]")
_AS_NUMBER = re.compile(r'"\[redacted number\]([^"]*)"')
_JSON_TOKEN = re.compile(r'("(?:[^"\\\n]|\\.)*+")|(?<![\w.-])(-?\d[\d.eE+-]*+)(?=\s*(?:[,\]}]|$))')
_ESCAPE = r"\\u[0-9a-fA-F]{4}|\\."
_GUESSABLE = 20
"""A credential shorter than this may be a password, so its digest is made slow to try."""

# Each is strict enough not to turn up in base64, of which embeddings and images are made.
_SHAPES = {
    "sk-": r"(?=[\w-]*\d)[\w-]{20,}",
    "sk_": r"(?=\w*\d)\w{20,}",
    "xai-": r"[A-Za-z\d]{40,}",
    "hf_": r"[A-Za-z\d]{30,}",
    "github_pat_": r"\w{30,}",
    "AIza": r"[\w-]{35}(?![\w+/-])",
    "AKIA": r"[A-Z\d]{16}(?![\w+/])",
    "eyJ": r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}",
    "gsk_": r"[A-Za-z\d]{30,}",
    **{f"gh{kind}_": r"[A-Za-z\d]{30,}" for kind in "pousr"},
    **{f"xox{kind}-": r"[A-Za-z\d-]{20,}" for kind in "abp"},
}
PREFIXES = tuple(_SHAPES)
"""How the keys of well-known services begin."""
_SHAPED = re.compile(
    r"(?:(?<![A-Za-z\d])|(?<=\\[nrt]))(?:"
    + "|".join(prefix + rest for prefix, rest in _SHAPES.items())
    + ")",
    re.ASCII,
)
# Each prefix is sought from one of its rare characters, which is many times quicker on long text.
_ANCHORS = "-_IJ"
assert all(set(prefix) & set(_ANCHORS) for prefix in _SHAPES)
_HINTS = {
    anchor: re.compile(
        f"{anchor}(?:"
        + "|".join(
            f"(?<={before}{anchor}){after}"
            for before, found, after in (prefix.rpartition(anchor) for prefix in _SHAPES)
            if found
        )
        + ")"
    )
    for anchor in _ANCHORS
}
_BASE64_STRING = re.compile(r'"([A-Za-z\d+/]{24,}={0,2})"')


class Known:
    """The credentials that a process has come across."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._forms: dict[str, tuple[str, int]] = {}
        """Each way that a credential may be written, longest first."""
        self._unnamed: list[str] = []
        self._named: dict[str, str] = {}

    def add(self, secret: str) -> None:
        with self._lock:
            if secret not in self._forms:
                forms = {form: (secret, at) for at, form in [*enumerate(_forms_of(secret))][::-1]}
                # So that a credential which contains another goes whole.
                ordered = sorted((forms | self._forms).items(), key=lambda item: -len(item[0]))
                self._forms = dict(ordered)
                self._unnamed.append(secret)

    def add_from_bytes(self, text: str) -> None:
        """Look for well-known key shapes in the base64 strings of some JSON."""
        for encoded in _BASE64_STRING.findall(text):
            with suppress(ValueError):
                for secret in _SHAPED.findall(b64decode(encoded).decode("latin-1")):
                    self.add(secret)

    def behind(self, text: str) -> list[str]:
        """The known credentials that a text's placeholders stand for."""
        names = {name for name, _ in _PLACEHOLDER.findall(text)} if MARK in text else ()
        return [secret for secret in map(self._secret_named, names) if secret]

    def remove(self, text: str, filler: str) -> str:
        for form in self._found_in(text):
            text = text.replace(form, filler)
        return text

    def hide(self, text: str) -> str:
        """Put placeholders for the credentials in JSON text, which stays valid. See `reveal`."""
        if not (found := self._found_in(text)):
            return text
        marks = {form: self._placeholder(form) for form in found}
        plain = re.compile("|".join(map(re.escape, marks)))
        # Stepping over escapes keeps a match from starting inside one.
        quoted = re.compile(f"{plain.pattern}|{_ESCAPE}")

        def swap(part: str, pattern: re.Pattern[str]) -> str:
            return pattern.sub(lambda match: marks.get(match[0], match[0]), part)

        parts = _JSON_TOKEN.split(text)  # between tokens, a string, a number, and so on
        for at, part in enumerate(parts):
            if part and plain.search(part):
                if at % 3 == 1:
                    parts[at] = f'"{swap(part[1:-1], quoted)}"'
                else:
                    hidden = swap(part, plain)
                    parts[at] = f'"{MARK} number]{hidden}"' if at % 3 else hidden
        return "".join(filter(None, parts))

    def reveal(self, text: str) -> str | None:
        """The text as it was before `hide`, or None if a credential in it is not known here."""
        if MARK not in text:
            return text
        try:
            return _PLACEHOLDER.sub(self._original, _AS_NUMBER.sub(r"\1", text))
        except LookupError:
            return None

    def _found_in(self, text: str) -> list[str]:
        found = [form for form in self._forms if form in text]
        for anchor, hint in _HINTS.items():
            if anchor in text and hint.search(text):
                return sorted({*found, *_SHAPED.findall(text)}, key=len, reverse=True)
        return found

    def _placeholder(self, form: str) -> str:
        secret, at = self._forms.get(form, (form, 0))
        self._named[name := _name_of(secret)] = secret
        return f"{MARK}:{name}.{at}]" if at else f"{MARK}:{name}]"

    def _original(self, placeholder: re.Match[str]) -> str:
        if (secret := self._secret_named(placeholder[1])) is None:
            raise LookupError
        return _forms_of(secret)[int(placeholder[2] or 0)]

    def _secret_named(self, name: str) -> str | None:
        with self._lock:
            while name not in self._named and self._unnamed:
                secret = self._unnamed.pop()
                self._named[_name_of(secret)] = secret
        return self._named.get(name)


KNOWN = Known()


def _forms_of(secret: str) -> list[str]:
    """Placeholders number these, so their order is part of the store's format."""
    escaped = json.dumps(secret)[1:-1]
    raw = secret.encode("utf-8", "surrogatepass")
    # Base64 has three alignments. The characters at either end also depend on the neighbours.
    encoded = [
        b64encode(bytes(lead) + raw).decode()[-(-4 * lead // 3) : 4 * (lead + len(raw)) // 3]
        for lead in range(3)
    ]
    in_utf8 = json.dumps(secret, ensure_ascii=False)[1:-1]
    return [secret, escaped, json.dumps(escaped)[1:-1], in_utf8, quote(raw, safe=""), *encoded]


@cache
def _name_of(secret: str) -> str:
    raw = secret.encode("utf-8", "surrogatepass")
    if len(secret) < _GUESSABLE:
        return hashlib.scrypt(raw, salt=b"oryx", n=2**14, r=8, p=1, dklen=8).hex()
    return hashlib.sha256(b"oryx" + raw).hexdigest()[:16]
