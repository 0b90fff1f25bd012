"""docs/api.md names everything that is public."""

import inspect
import re
from pathlib import Path

import pytest

import oryxeval as ev
import oryxeval.evaluators
from oryxeval.identity import Keyed

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text()
PROSE = re.sub(r"(?ms)^```.*?^```$", "", PAGE)
DOCUMENTED = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", PROSE))))
PUBLIC = {name: getattr(home, name) for home in (ev, ev.evaluators) for name in home.__all__}
INTERNAL = {"of", *vars(Keyed)}


def test_every_public_name_is_there():
    assert {"sweep", "ExactMatch"} <= set(PUBLIC)
    assert set(PUBLIC) - DOCUMENTED == set()


def test_every_keyword_is_there():
    callables = [each for each in PUBLIC.values() if not str(each).endswith(("Error'>", "Case'>"))]
    keywords = {name for each in callables for name in inspect.signature(each).parameters}
    assert keywords - DOCUMENTED == set()


def test_every_signature_can_be_called_as_shown():
    for name, shown in re.findall(r"`@?(\w+)\(([^`.]*)\)`", PROSE):
        if name in PUBLIC:
            # As a definition, it says how each argument may be given.
            spec = inspect.getfullargspec(eval(f"lambda {shown}: None"))
            bare = len(spec.args) - len(spec.defaults or ())
            by_name = dict.fromkeys(spec.args[bare:] + spec.kwonlyargs)
            inspect.signature(PUBLIC[name]).bind(*spec.args[:bare], **by_name)


@pytest.mark.parametrize("kind", [ev.EvalResult, ev.TaskEval, ev.PromptArm, ev.Variant])
def test_every_public_attribute_is_there(kind):
    assert {name for name in vars(kind) if name[0] != "_"} - INTERNAL - DOCUMENTED == set()


def test_editors_see_every_public_name():
    stub = Path(ev.__file__).with_suffix(".pyi").read_text()
    assert sorted(re.findall(r" as (\w+)", stub)) == sorted(ev.__all__)
