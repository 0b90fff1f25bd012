"""Users' and models' text, made inert for each medium."""

import re

# Control characters, bidirectional overrides, line separators, lone surrogates and noncharacters.
_UNSAFE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
_IN_BLOCK = re.compile(f"[{_UNSAFE}]")
_IN_LINE = re.compile(f"[\t\n{_UNSAFE}]")
# Only what Markdown would act on, so that the file also reads well as it is: marks that always
# count, an underscore at a word's edge, what makes brackets a link, and what opens a block.
# The class comes first, which lets a search skip other characters quickly.
_MARKUP = re.compile(
    r"[-\\`*|~$#_(:\[+>]((?<=[\\`*|~$#])|(?<=_)((?<![^\W_].)|(?![^\W_]))|(?<=\][(:\[])|(?<=^[-+>]))"
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;"})


def terminal(text: object) -> str:
    """One line, with every control character spelt out."""
    return _IN_LINE.sub(_spell, str(text))


def block(text: object) -> str:
    """As `terminal`, but keeping lines and tabs. Every character left is legal in XML."""
    return _IN_BLOCK.sub(_spell, str(text).replace("\r\n", "\n"))


def markdown(text: object) -> str:
    """One line that reads as written in a paragraph, heading or table cell."""
    inert = _MARKUP.sub(r"\\\g<0>", terminal(text).strip())
    return _NUMBERED.sub(r"\1\\\2", inert).translate(_ENTITIES)


def fenced(text: object, language: str = "text") -> str:
    """A Markdown code block that its content cannot close."""
    body = block(text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def _spell(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
