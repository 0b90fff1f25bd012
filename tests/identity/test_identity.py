"""Keys and reads where one process lives on: tests, notebooks, and files edited mid-sweep."""

import asyncio
import functools
import itertools
import json
import os
import pickle
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr
from support.provider import Provider

import oryxeval as ev
from oryxeval.identity import Fingerprinter, changes, left_out, probes
from oryxstore.errors import InputError
from oryxstore.project import Project

CASES = [{"inputs": x} for x in "pqr"]


def outputs(function, cases=CASES, **options):
    table = ev.sweep(function, cases=cases, concurrency=1, **options).df
    return list(table.sort_values(["arm", "inputs"])["output"])


def fingerprint(function, **params):
    return Fingerprinter(Project.find()).of(function, params)


def key(function, **params):
    return fingerprint(function, **params).key


def edit_from_outside(path, text):
    """As an editor would: in another process, of which the call sees nothing."""
    os.waitpid(os.posix_spawnp("sh", ["sh", "-c", 'printf "$1" > "$0"', path, text], {}), 0)


def test_logs_and_counters_in_memory_are_left_out_but_what_the_code_reads_counts():
    log, total, state = [], 0, {"calls": 0, "word": "one"}

    def answer(x):
        nonlocal total
        total += 1
        state["calls"] += 1
        log.append(x)
        return x + state["word"]

    assert outputs(answer) == outputs(answer) == ["pone", "qone", "rone"]
    assert total == 3
    state["word"] = "two"
    assert outputs(answer) == ["ptwo", "qtwo", "rtwo"]
    state["word"] = "one"
    assert outputs(answer) == ["pone", "qone", "rone"]
    assert total == 6


def test_what_one_sweep_leaves_in_memory_counts_for_the_next():
    memory = {}

    def recall(x):
        return memory.get(x, "nothing")

    assert outputs(recall) == ["nothing"] * 3
    outputs(lambda x: memory.setdefault(x, "something"))
    assert outputs(recall) == ["something"] * 3


def test_a_client_has_the_same_key_before_and_after_it_is_used():
    from openai import OpenAI

    with Provider() as provider, OpenAI(api_key="sk-1", base_url=provider.url + "/v1") as client:
        before = fingerprint(len, client=client)
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
        assert changes(before.parts, fingerprint(len, client=client).parts) == []
    assert not before.doubts


def test_a_pydantic_ai_model_has_the_same_key_before_and_after_it_is_used(provider):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(provider.url + "/v1", api_key="sk-1"))
    before = fingerprint(len, model=model)
    asyncio.run(Agent(model).run("hi"))
    assert changes(before.parts, fingerprint(len, model=model).parts) == []


@pytest.mark.parametrize(
    "tokens",
    [
        ["valid", "expired"],
        ["sk-first-0123456789", "sk-second-0123456789"],
        [{"Authorization": "Bearer sk-1"}, {"Authorization": "Bearer sk-2"}],
        [SecretStr("one"), SecretStr("two")],
        [threading.Lock(), threading.Lock()],
    ],
)
@pytest.mark.parametrize("name", ["access_token", "api_key"])
def test_arms_that_differ_in_any_argument_never_share_a_key(name, tokens):
    def keys(values):
        arms = [{name: value} for value in values]
        fingerprinter = Fingerprinter(Project.find(), arms=arms)
        return [fingerprinter.of(len, arm).key for arm in arms]

    first, second = keys(tokens)
    assert first != second
    if not hasattr(tokens[0], "acquire"):  # Nothing but their place tells two locks apart.
        assert keys(tokens[::-1]) == [second, first]


@pytest.mark.parametrize("value", [ev.Variant("old", "new"), "text", {"a": [1.5]}, Path("p.md")])
def test_equal_arguments_keep_their_key_however_many_copies_there_are(value):
    arms = [{"value": pickle.loads(pickle.dumps(value))} for _ in range(2)]
    keys = {Fingerprinter(Project.find(), arms=arms).of(len, arm).key for arm in arms}
    assert keys == {key(len, value=value)}


def test_a_rotated_key_costs_nothing_in_arms_that_differ_otherwise():
    def keys(secret):
        arms = [{"config": {"model": model, "api_key": secret}} for model in "ab"]
        fingerprinter = Fingerprinter(Project.find(), arms=arms)
        return [fingerprinter.of(len, arm).key for arm in arms]

    assert keys("sk-1") == keys("sk-2")


def test_the_manual_lists_every_name_that_is_left_out():
    manual = (Path(ev.__file__).parents[1] / "docs" / "reruns.md").read_text()
    lists = [names for name, names in vars(left_out).items() if name.isupper() and name[0] != "_"]
    assert len(lists) == 8
    assert [name for names in lists for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("kind", "content", "stored"),
    [
        (
            probes.CODE,
            b"MODEL_KEY = 'endpoint-3f9a1c7e5b2d4a6f'",
            "b3a59209843f458863de2296de852dab",
        ),
        (probes.SETTINGS, b"reset_password: account", "0e2ce8a02ccd1f3b37df1cc5ec955ece"),
    ],
)
def test_sources_that_format_1_stored_still_match_their_files(kind, content, stored):
    assert stored in probes.stored_digests(kind, content)
    assert stored != probes.content_digest(kind, content)


def test_exists_is_followed_where_it_does_not_go_through_stat(tmp_path, monkeypatch):
    def native(path, access=os.access):
        return access(path, os.F_OK)

    native.__module__ = "nt"
    monkeypatch.setattr(os.path, "exists", native)

    def answer(x):
        return os.path.exists(f"{tmp_path}/extra")

    assert outputs(answer) == [False] * 3
    assert os.path.exists is native
    (tmp_path / "extra").touch()
    assert outputs(answer) == [True] * 3


@pytest.mark.parametrize("ask", [lambda p: os.access(p, os.R_OK), lambda p: os.path.lexists(p)])
def test_every_way_of_asking_after_a_file_is_followed(tmp_path, ask):
    def answer(x):
        return ask(tmp_path / x)

    assert outputs(answer) == [False] * 3
    (tmp_path / "q").touch()
    assert outputs(answer) == [False, True, False]


@pytest.mark.parametrize(("module", "reached"), [("urllib.parse", False), ("urllib.request", True)])
def test_modules_are_known_by_their_dotted_names(folder, monkeypatch, module, reached):
    import urllib.request  # noqa: F401

    source = f"import {module}\ndef check(ctx):\n    return {module}.quote(ctx.output)"
    check = runpy.run_path(str(folder.write("check.py", source)))["check"]
    assert ("urllib.request" in fingerprint(check).modules) == reached


def test_a_folder_too_large_to_read_counts_by_sizes_and_times(tmp_path):
    import pyarrow as pa

    index = tmp_path / "index"
    index.mkdir()
    (index / "words").write_text("one")
    with open(index / "vectors", "wb") as vectors:
        vectors.truncate(1 << 32)

    def answer(x):
        with pa.OSFile(f"{index}/{'words'.upper().lower()[:-1]}s") as file:
            return file.read().decode()

    assert outputs(answer) == ["one"] * 3
    (index / "words").write_text("three")
    assert outputs(answer) == ["three"] * 3


def test_an_agents_override_counts_while_it_lasts():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(custom_output_text="one"), name="agent")

    async def answer(x):
        return (await agent.run(x)).output

    async def in_a_notebook():
        with agent.override(model=TestModel(custom_output_text="two")):
            return outputs(answer)

    plain = fingerprint(answer)
    assert outputs(answer) == ["one"] * 3
    assert asyncio.run(in_a_notebook()) == ["two"] * 3
    assert changes(plain.parts, fingerprint(answer).parts) == []


@pytest.mark.parametrize("target", ["yaml.safe_load", "yaml.SafeLoader.get_single_data"])
@pytest.mark.parametrize("stand_in", [{"return_value": "fake"}, {"new": lambda _: "fake"}])
def test_what_a_patched_library_answered_is_not_served_for_the_real_one(target, stand_in):
    import yaml

    def answer(x):
        return yaml.safe_load(x)

    with patch(target, **stand_in):
        assert outputs(answer) == ["fake"] * 3
    assert outputs(answer) == ["p", "q", "r"]


@pytest.mark.parametrize("options", [{}, {"autospec": True}])
def test_what_a_patched_client_answered_is_not_served_for_another_patch(provider, options):
    from openai import OpenAI

    client = OpenAI(api_key="sk-1", base_url=provider.url)

    def answer(x):
        return client.chat.completions.create(model="m", messages=[])

    for word in ("one", "two"):
        with patch.object(client.chat.completions, "create", return_value=word, **options):
            assert outputs(answer) == [word] * 3


@pytest.mark.parametrize("name", ["REPLY_STYLE", "SHOP_TONE"])
def test_a_variable_newly_set_counts_for_code_that_searches_a_copy(monkeypatch, name):
    def answer(x):
        found = dict(os.environ)
        return found.get("REPLY_STYLE", "") + "".join(found[n] for n in found if n[:5] == "SHOP_")

    assert outputs(answer) == [""] * 3
    monkeypatch.setenv(name, "curt")
    assert outputs(answer) == ["curt"] * 3


def test_a_cache_that_outlives_an_edit_never_files_old_text_under_the_new(tmp_path):
    prompt, calls = tmp_path / "prompt.md", []
    prompt.write_text("one")

    @functools.cache
    def load():
        return prompt.read_text()

    def answer(x):
        calls.append(x)
        return load()

    assert outputs(answer) == ["one"] * 3
    prompt.write_text("two")
    assert outputs(answer) == ["one"] * 3
    load.cache_clear()
    assert outputs(answer) == ["two"] * 3
    load.cache_clear()
    calls.clear()
    assert outputs(answer) == ["two"] * 3
    assert not calls


@pytest.mark.parametrize("editor", ["a person", "the call itself"])
@pytest.mark.parametrize("afterwards", ["one", "two"])
def test_a_file_edited_during_a_sweep_leaves_no_output_under_the_wrong_text(
    tmp_path, editor, afterwards
):
    prompt, edited, calls = tmp_path / "prompt.md", threading.Event(), []
    prompt.write_text("one")

    def answer(x):
        calls.append(x)
        text = prompt.read_text()
        if x == "q" and not edited.is_set():
            edited.set()
            (edit_from_outside if editor == "a person" else Path.write_text)(prompt, "two")
        return text

    mixed = ev.sweep(answer, cases=CASES, concurrency=1)
    assert list(mixed.df.output) == ["one", "one", "two"]
    assert "prompt.md changed during the sweep" in str(mixed.to_dict()["alarms"])
    prompt.write_text(afterwards)
    calls.clear()
    assert outputs(answer) == [afterwards] * 3
    assert len(calls) == 2


def test_a_file_that_only_a_native_reader_sees_may_be_edited_during_a_sweep(tmp_path):
    import pyarrow as pa

    prompt, edited = tmp_path / "prompt.md", threading.Event()
    prompt.write_text("one")

    def answer(x):
        if x == "q" and not edited.is_set():
            edited.set()
            edit_from_outside(prompt, "two")
        with pa.OSFile(str(prompt)) as file:
            return file.read().decode()

    assert outputs(answer) == ["one", "two", "two"]
    prompt.write_text("one")
    assert outputs(answer) == ["one"] * 3


def test_a_new_case_does_not_tie_an_arm_to_the_other_arms_prompt(tmp_path):
    calls = []
    files = {arm: tmp_path / f"{arm}.md" for arm in "ab"}
    for file in files.values():
        file.write_text("one")

    def answer(x, arm):
        calls.append(arm)
        return files.get(arm).read_text()

    outputs(answer, CASES[:2], arm=["a", "b"])
    outputs(answer, arm=["a", "b"])
    for edited in "bab":
        files[edited].write_text(files[edited].read_text() + "!")
        calls.clear()
        outputs(answer, arm=["a", "b"])
        assert calls == [edited] * 3


def test_a_library_function_run_in_a_thread_pool_is_seen_reading(tmp_path):
    with ThreadPoolExecutor(1) as pool:

        def answer(x):
            return pool.submit((tmp_path / ("p" + x[:0])).with_suffix(".md").read_text).result()

        for word in ("one", "two"):
            (tmp_path / "p.md").write_text(word)
            assert outputs(answer) == [word] * 3


def test_a_relative_path_is_another_file_from_another_folder(tmp_path, monkeypatch):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "prompt.md").write_text(name)
        monkeypatch.chdir(tmp_path / name)
        assert (
            outputs(lambda x: Path("prompt" + x[:0]).with_suffix(".md").read_text()) == [name] * 3
        )


def test_state_that_cannot_be_seen_runs_again_until_it_has_a_version():
    words = ["one"]
    replies = (words[0] for _ in itertools.count())

    def answer(x):
        return next(replies)

    assert outputs(answer) == outputs(answer, version="1") == ["one"] * 3
    words[0] = "two"
    assert outputs(answer) == ["two"] * 3
    assert outputs(answer, version="1") == ["one"] * 3
    [doubt] = fingerprint(answer).doubts
    assert "answer: replies is a generator" in doubt and "version=" in doubt


@pytest.mark.parametrize("watch", ["nowhere/*.md", lambda: ev.hash_files("nowhere/*.md")])
def test_a_pattern_that_matches_nothing_is_refused(watch):
    with pytest.raises(InputError, match=r"matches 'nowhere/\*.md'"):
        outputs(str.upper, watch=watch)


def test_hash_files_follows_names_and_contents_but_not_the_folder(tmp_path):
    def hashed(folder, name, text):
        (tmp_path / folder / "prompts").mkdir(parents=True)
        (tmp_path / folder / "prompts" / name).write_text(text)
        return ev.hash_files("prompts", root=tmp_path / folder)

    first = hashed("1", "a.md", "one")
    assert first == hashed("2", "a.md", "one")
    assert len({first, hashed("3", "b.md", "one"), hashed("4", "a.md", "two")}) == 3


def test_functions_without_source_are_keyed_by_their_bytecode():
    def define(source):
        namespace = {}
        exec(f"{source}\ndef answer(x):\n    return word()", namespace)
        return namespace["answer"]

    one, two = "def word(): return 'one'", "def word(): return 'two'"
    assert key(define(one)) == key(define(one))
    assert outputs(define(one)) == ["one"] * 3
    assert outputs(define(two)) == ["two"] * 3


def test_closures_of_one_function_are_told_apart_by_their_place():
    def saying(word):
        return lambda: word

    def choosing(first, second):
        return lambda x: first() if x else second()

    one, two = saying("one"), saying("two")
    pairs = itertools.product([one, two], repeat=2)
    assert len({key(choosing(*pair)) for pair in pairs}) == 4


DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text("ab", max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(DATA, DATA)
def test_values_share_a_key_only_when_they_are_the_same(one, other):
    assert key(len, value=one) == key(len, value=pickle.loads(pickle.dumps(one)))
    assert (key(len, value=one) == key(len, value=other)) == (repr(one) == repr(other))


def test_a_value_that_contains_itself_has_a_key_and_one_nested_without_end_is_in_doubt():
    ring, tower = [], []
    ring.append(ring)
    for _ in range(5_000):
        tower = [tower]
    assert key(len, value=ring) != key(len, value=[[]])
    assert key(len, value=tower) != key(len, value=tower)
    assert "nested too deeply" in fingerprint(len, value=tower).doubts[0]


def test_a_fingerprint_can_be_sent_to_another_process():
    lock = threading.Lock()
    made = Fingerprinter(Project.find()).of(functools.cache(lambda x: lock))
    assert pickle.loads(pickle.dumps(made)) == made


def test_the_key_is_of_the_code_that_was_loaded(repo):
    repo.write("app.py", "def word():\n    return 'one'\n")
    script = """
        import app, pathlib, sys
        if sys.argv[1:]:
            pathlib.Path("app.py").write_text("def word():\\n    return 'two'\\n")
        import oryxeval as ev
        ev.sweep(lambda x: print(app.word()) or x, cases=[{"inputs": 1}])
    """
    repo.write("eval.py", script)
    assert repo.python("-B", "eval.py", "edit while running").stdout == "one\n"
    assert repo.python("-B", "eval.py").stdout == "two\n"


def test_a_notebook_pays_for_a_redefinition_and_not_for_running_a_cell_again(repo):
    bot = "class Bot:\n    word = {!r}\n    def say(self):\n        return self.word"
    answer = "def answer(x):\n    calls.append(x)  # {}\n    return Bot().say() + {!r}"
    sweep = "ev.sweep(answer, cases=[{'inputs': 1}]); counts.append(len(calls))"
    cells = ["import oryxeval as ev\ncalls, counts = [], []", bot.format("one")]
    cells += [answer.format("", "!"), sweep, answer.format("note", "!"), bot.format("one"), sweep]
    cells += ["answer(0); calls.pop()", answer.format("", "?"), sweep, bot.format("two"), sweep]
    repo.write(
        "notebook.py",
        f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in {cells!r}:
            shell.run_cell(cell + "\\nNone", store_history=True).raise_error()
        print(shell.user_ns["counts"])
        """,
    )
    done = repo.python("notebook.py", env={"IPYTHONDIR": str(repo.root.parent / "ipython")})
    assert done.stdout.splitlines()[-1] == "[1, 1, 2, 3]"


MANY_FORMS = '''
    import abc, collections, contextlib, dataclasses, datetime, decimal, enum, functools, json
    import os.path, random, re, string, sys, threading, typing
    from pathlib import Path

    class Tone(enum.StrEnum):
        CALM = enum.auto()

    class Pair(typing.NamedTuple):
        left: int = 1

    class Row(typing.TypedDict, total=False):
        text: "str | None"

    class Speaks(typing.Protocol):
        def say(self): ...

    T = typing.TypeVar("T")

    @dataclasses.dataclass(frozen=True, slots=True, order=True)
    class Settings(typing.Generic[T]):
        """Settings.

        With an indented second line.
        """
        words: list[str] = dataclasses.field(default_factory=list)
        tone: typing.Optional[Tone] = None
        mode: typing.Literal["a", "b"] | None = "a"

    @dataclasses.dataclass
    class Bare:
        n: int | None = 0

    class Bot(abc.ABC):
        @functools.cached_property
        def name(self):
            return "bot"

        @classmethod
        def make(cls):
            return cls()

    class Refusal(Exception):
        pass

    @contextlib.contextmanager
    def quiet():
        yield

    @functools.singledispatch
    def show(value):
        return ""

    @show.register
    def _(value: int):
        return f"{value!r:>{value}} {value=}" "text"

    HERE, RULE, LOCK = Path(__file__).parent, re.compile("a+"), threading.Lock()
    THINGS = [
        Settings(["a"], Tone.CALM), Bare(), Pair(), {"b", "a", 3}, string.Template("$a"), range(3),
        datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), decimal.Decimal("1.5"), json.dumps,
        collections.Counter("aab"), collections.defaultdict(list), collections.deque([1], 5),
        functools.partial(max, 1), os.path.join, random.choice, random.Random(1), Path, str.upper,
    ]

    @functools.lru_cache(maxsize=2)
    def helper(x, /, *rest, flag=True, **more):
        """One.

            Two.
        """
        match x:
            case [first, *_] if (n := len(x)):
                return [y for y in x if y], {**more}, lambda: first + n
        with quiet(), LOCK:
            return Row, Speaks, Refusal, Bot.make().name, show(1), THINGS, HERE / "p.md", RULE

    async def answer(x: Settings) -> "Pair":
        return helper(x), [z async for z in x]
'''
PRINT_KEY = """
    import hashlib, json, sys, types
    # The other interpreters have no packages. The hash is not what is under test.
    sys.modules["xxhash"] = types.SimpleNamespace(xxh3_128_digest=lambda b: hashlib.md5(b).digest())
    import oryxeval, forms
    from oryxeval.identity import Fingerprinter
    from oryxstore.project import Project
    made = Fingerprinter(Project.find()).of(forms.answer)
    print(json.dumps(made.parts | made.files | {"key": made.key.hex()}))
"""


def test_keys_are_the_same_on_every_python_version(repo):
    others = sorted(Path.home().glob(".pyenv/versions/3.1[1-9].*/bin/python"))
    if len(others) < 2:
        pytest.skip("needs two Python versions from pyenv")
    repo.write("forms.py", MANY_FORMS)
    repo.write("key.py", PRINT_KEY)
    env = {"PYTHONPATH": str(Path(ev.__file__).parents[1])}
    first, *rest = [json.loads(repo.run(each, "-B", "key.py", env=env).stdout) for each in others]
    assert "forms.py: Settings" in first
    for parts in rest:
        assert parts == first


@pytest.mark.parametrize("cache", ["functools", "bounded", "variable", "dict"])
def test_a_cache_filled_by_older_code_does_not_speak_for_the_new(cache):
    def process():
        config, kept, table = {"word": "one"}, None, {}

        def in_variable():
            nonlocal kept
            kept = kept or config["word"]
            return kept

        word = {
            "functools": functools.cache(lambda: config["word"]),
            "bounded": functools.lru_cache(maxsize=2)(lambda: config["word"]),
            "variable": in_variable,
            "dict": lambda: table.setdefault("word", config["word"]),
        }[cache]
        return config, lambda x: word()

    config, answer = process()
    assert outputs(answer) == ["one"] * 3
    config["word"] = "two"
    assert outputs(answer) == ["one"] * 3
    config, answer = process()
    config["word"] = "two"
    assert outputs(answer) == ["two"] * 3


def test_adopted_outputs_depend_on_files_that_only_the_new_code_reads(repo):
    script = "import oryxeval as ev\nev.sweep(lambda x, arm: {}, cases=[{{'inputs': 1}}], arm='a')"
    repo.write("eval.py", script.format("'one'"))
    repo.oryx("sweep", "eval.py")
    repo.write("prompts/a.md", "one")
    repo.write("eval.py", script.format("open(f'prompts/{arm}.md').read()"))
    assert "new 0" in repo.oryx("sweep", "eval.py", "--adopt").stderr
    repo.write("prompts/a.md", "two")
    assert "prompts/a.md changed" in repo.oryx("status", "eval.py").stdout


def test_running_generated_code_reaches_the_module_only_without_a_namespace():
    def reached(function):
        return Fingerprinter(Project.find()).of(function).parts

    cases = next(name for name in reached(lambda x: eval(x)) if name.endswith(": CASES"))
    assert cases not in reached(lambda x: eval(x, {}))
