"""Find the cases that a prompt quotes. The model has seen them, so their scores mislead."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from oryxeval.cases.case import PlainCase
from oryxstore.errors import InputError

TEMPLATES = {".j2", ".jinja", ".jinja2", ".prompt", ".mustache", ".hbs", ".tmpl"}
PROSE = {".md", ".txt", ".py"}
SETTINGS = {".yaml", ".yml", ".json", ".toml", ".xml", ""}
FEWEST_WORDS = 3
"""Shorter text, such as "thank you", turns up in a prompt by chance."""

_SKIPPED = {"node_modules", "results", "site-packages", "__pycache__"}
# Scripts that are written without spaces count each character as a word.
_WORD = re.compile("[\u0e00-\u0eff\u3040-\u9fff]|[^\\W_\u0e00-\u0eff\u3040-\u9fff]+")


def likely_prompts(root: Path, case_folder: Path) -> list[Path]:
    """Templates, text files with "prompt" in their path, and text or code beside the cases."""
    found = []
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name[0] != "." and name not in _SKIPPED]
        for name in names:
            path = Path(folder, name)
            named = "prompt" in str(path.relative_to(root)).lower()
            beside = path.parent == case_folder and path.stem.lower() not in ("readme", "plan")
            suffixes = TEMPLATES | (PROSE | SETTINGS if named else PROSE if beside else set())
            if path.suffix in suffixes and name[0] != "." and path.is_file():
                found.append(path)
    return sorted(found)


def named_prompts(patterns: Iterable[str]) -> Iterator[Path]:
    """The files that the globs or folders of `--prompts` name."""
    for pattern in patterns:
        matches = glob.glob(f"{pattern}/**" if os.path.isdir(pattern) else pattern, recursive=True)
        if not (files := sorted(filter(os.path.isfile, matches))):
            raise InputError(f"--prompts {pattern} matches no file.")
        yield from map(Path, files)


def leaks(
    cases: Sequence[PlainCase], prompts: Mapping[str, str]
) -> Iterator[tuple[PlainCase, str]]:
    """Each case and the first prompt that quotes it, whatever the spacing, case and punctuation."""
    worded = {name: _words(text) for name, text in prompts.items()}
    runs = {
        run for words in worded.values() for run in zip(words, words[1:], words[2:], strict=False)
    }
    joined = {name: f" {' '.join(words)} " for name, words in worded.items()}
    phrases = [
        {phrase for text in _texts(case.inputs) if len(phrase := _words(text)) >= FEWEST_WORDS}
        for case in (cases if runs else ())
    ]
    shared = Counter(phrase for own in phrases for phrase in own)
    for case, own in zip(cases, phrases, strict=False):
        # A setting or a document that many cases share is not what this case asks.
        rarest = min((shared[phrase] for phrase in own), default=0)
        quotes = [
            f" {' '.join(phrase)} "
            for phrase in own
            if shared[phrase] <= max(rarest, 2) and phrase[:3] in runs and phrase[-3:] in runs
        ]
        for name, text in joined.items() if quotes else ():
            if any(quote in text for quote in quotes):
                yield case, name
                break


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.replace("\\n", " ").casefold()))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
