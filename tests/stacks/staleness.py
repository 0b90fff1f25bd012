"""Edits that only a framework's own objects show. `make test-stacks` runs these.

No call here makes a model request, so no re-check helps: the code key alone must see each edit.
"""

import json
import textwrap

import pytest

START = """
import json
import oryxeval as ev

def report(answer):
    result = ev.sweep(answer, name="answer", cases=[{"inputs": "p"}])
    print(json.dumps(result.df["output"][0]))
"""
DSPY = """
    import contextlib
    import dspy
    from dspy.utils import DummyLM

    def answer(x):
        return dspy.Predict("question -> word")(question=x).word

    def use(lm):
        dspy.configure(lm=lm)

    def main():
        for name in ("one", "two"):
            lm = DummyLM({{"p": {{"word": name}}}})
            {setup}
                report(answer)

    main()
"""
GRAPH = """
    from typing import TypedDict
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        text: str

    def around(node):
        return StateGraph(State).add_node("step", node).add_edge(START, "step").compile()

    def main():
        prompt = "one"
        graph = around(around(around(around(lambda state: {"text": prompt}))))
        report(lambda x: graph.invoke({"text": x})["text"])

    main()
"""
CHROMA = """
    from langchain_chroma import Chroma
    from langchain_core.embeddings import DeterministicFakeEmbedding

    def index():
        return Chroma("docs", DeterministicFakeEmbedding(size=4), persist_directory="index")
"""
SETTINGS = """
    import functools
    from pydantic import BaseModel, Field
    from pydantic_settings import BaseSettings, SettingsConfigDict

    class Llm(BaseModel):
        temperature: float = 0

    class Settings(BaseSettings):
        model_config = SettingsConfigDict(env_prefix="APP_", env_nested_delimiter="__")
        llm: Llm = Llm()
        tone: str = Field("calm", validation_alias="shop_voice")
        deterministic: bool = False
        api_key: str = ""

    @functools.lru_cache
    def settings():
        return Settings()

    {start}
    report(lambda x: settings().model_dump_json(exclude={{"api_key"}}))
"""


def sweeps(repo, code=None, **env):
    """The output of each sweep in the eval file, and the bills."""
    if code:
        repo.write("eval.py", START + textwrap.dedent(code))
    done = repo.python("eval.py", env=env)
    return list(map(json.loads, done.stdout.splitlines())), done.stderr


@pytest.mark.parametrize(
    "setup",
    [
        "dspy.configure(lm=lm)\n            if lm:",
        "use(lm)\n            if lm:",
        "with dspy.context(lm=lm):",
    ],
    ids=["in a loop", "through a helper", "by a context manager"],
)
def test_each_model_given_to_dspy_gets_its_own_outputs(repo, setup):
    assert sweeps(repo, DSPY.format(setup=setup))[0] == ["one", "two"]
    outputs, bills = sweeps(repo)
    assert outputs == ["one", "two"]
    assert bills.count("cached 1 · new 0") == 2


def test_a_prompt_deep_in_subgraphs_counts(repo):
    assert sweeps(repo, GRAPH)[0] == ["one"]
    assert "cached 1 · new 0" in sweeps(repo)[1]
    assert sweeps(repo, GRAPH.replace("one", "two"))[0] == ["two"]


@pytest.mark.parametrize(
    "search",
    ["index().similarity_search(x, k=1)", "store.similarity_search(x, k=1)"],
    ids=["opened in the call", "opened once"],
)
def test_a_chroma_folder_that_is_ingested_again_counts(repo, search):
    repo.write("app.py", CHROMA)
    script = f"from app import index\nstore = index()\nreport(lambda x: {search}[0].page_content)"
    for word in ("one", "two"):
        repo.python("-c", f"import app; app.index().add_texts([{word!r}], ids=['a'])")
        assert sweeps(repo, script)[0] == [word]


@pytest.mark.parametrize("start", ["", "settings()"], ids=["loaded in a call", "loaded before"])
def test_each_variable_of_a_settings_class_counts_but_its_key(repo, start):
    env = {"APP_API_KEY": "sk-first-0123456789"}
    seen = sweeps(repo, SETTINGS.format(start=start), **env)[0]
    assert "new 0" in sweeps(repo, APP_API_KEY="sk-second-0123456789", UNRELATED="1")[1]
    for name in ("APP_LLM__TEMPERATURE", "SHOP_VOICE", "app_deterministic"):
        env[name] = "1"
        seen += sweeps(repo, **env)[0]
    assert len(set(seen)) == 4
