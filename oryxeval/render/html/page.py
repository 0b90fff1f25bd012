"""The frame that a run and a comparison share: one self-contained file.

Verdicts and plots are plain HTML, so they read without a script. Cases travel as JSON and are
drawn a page at a time. A content security policy lets only our own script run, and nothing load.
"""

import codecs
import re
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oryxeval import escape
from oryxeval.history.types import Series
from oryxeval.render import phrases
from oryxeval.render.html import axes
from oryxeval.render.html.arms import ArmStyle, with_labels
from oryxeval.render.html.cases import MOST_CALLS, CaseList
from oryxeval.render.html.contents import PageContents
from oryxeval.render.html.texts import MOST_CHARACTERS, MOST_IMAGE_BYTES
from oryxeval.render.html.timeline import timeline
from oryxeval.verdict import numbers
from oryxstore.errors import InputError
from oryxstore.store import Store

_STYLES = ("base", "verdict", "charts", "cases")
_SCRIPTS = (  # each after those that it imports
    *("data", "dom", "address", "text", "search", "selection", "conversation", "parts"),
    *("bar", "controls", "list", "detail", "main"),
)
_IMPORT_OR_EXPORT = re.compile(r"^import .*;\n|^export ", re.MULTILINE)
_PIECE = 1 << 20


class HtmlFile(NamedTuple):
    name: str
    pieces: Iterator[str]


def only_eval(evals: Collection[str]) -> str:
    if not evals:
        raise InputError("Neither side has results. Make some with `oryx sweep`.")
    if len(evals) > 1:
        raise InputError(f"A page shows one eval. Choose with --eval: {', '.join(sorted(evals))}.")
    return next(iter(evals))


def render(
    store: Store,
    template: str,
    cases: CaseList,
    series: Sequence[Series],
    styles: Mapping[str, ArmStyle],
    **context: Any,
) -> Iterator[str]:
    contents, script = PageContents(store, cases), _script()
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape.block(value),
    )
    environment.globals.update(numbers=numbers, phrases=phrases, axes=axes, link=_link)
    environment.filters.update(line=escape.terminal, with_labels=with_labels)
    return environment.get_template(template).generate(
        context,
        cases=cases,
        limits=list(_limits(cases, contents)),
        history=timeline(series),
        styles=styles,
        data=_data(cases, contents),
        style=Markup(_joined("styles/{}.css", _STYLES)),
        script=Markup(script),
        script_digest=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _data(cases: CaseList, contents: PageContents) -> Iterator[Markup]:
    """What scripts/data.js reads, as JSON that cannot end the element that holds it."""
    data = {
        "columns": [
            {field: escape.terminal(text) for field, text in column._asdict().items()}
            for column in cases.columns
        ],
        "cases": cases.views,
        "kinds": ["errors", *(escape.terminal(each.name) for each in cases.filters)],
        "sortable": cases.marks.sortable,
        "slices": cases.slices,
        "texts": contents.embedded.texts,
        "fullLengths": contents.embedded.full_lengths,
        "images": contents.embedded.images,
    }
    encoded = orjson.dumps(data, option=orjson.OPT_NON_STR_KEYS)
    # In pieces, since one emoji would make a whole string take four bytes a character.
    pieces = (encoded[at : at + _PIECE] for at in range(0, len(encoded), _PIECE))
    return (Markup(text.replace("<", r"\u003c")) for text in codecs.iterdecode(pieces, "utf-8"))


def _limits(cases: CaseList, contents: PageContents) -> Iterator[str]:
    """What the page had no room for."""
    listed = len(cases.views)
    if cases.left_out:
        yield (
            f"A page lists at most {MOST_CALLS:,} calls, so it leaves out "
            f"{numbers.count(cases.left_out, 'case')}. Counts and search cover the rest."
        )
    if contents.with_conversations < listed:
        yield (
            f"A page holds about {MOST_CHARACTERS // 1_000_000} million characters. Of "
            f"{listed:,} cases, {contents.with_outputs:,} have their inputs and outputs here, and "
            f"{contents.with_conversations:,} their conversations too. Search covers only those."
        )
    if contents.embedded.images_left_out:
        yield f"A page holds {MOST_IMAGE_BYTES // 1_000_000} MB of images, and only names the rest."
    if cases.left_out or contents.with_conversations < listed:
        yield "Errors, differences and misses came first. `oryx show --case NAME` prints any case."


def _script() -> str:
    """All the modules as one, since a lone file has nothing to import."""
    return _IMPORT_OR_EXPORT.sub("", _joined("scripts/{}.js", _SCRIPTS))


def _joined(path: str, names: Sequence[str]) -> str:
    return "\n".join((files(__package__) / path.format(name)).read_text("utf-8") for name in names)


def _link(**view: str) -> str:
    """The address of a view of the cases: see scripts/address.js."""
    return "#" + urlencode({name: escape.terminal(value) for name, value in view.items() if value})
