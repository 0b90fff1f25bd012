"""Credentials stay out of the store and out of keys, and settings that resemble them stay in."""

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oryxstore import secrets
from oryxstore.secrets import REDACTED, is_credential

PLANTED = """
    import os
    import oryxeval as ev
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_evals import set_eval_attribute
    from pydantic_evals.evaluators import Evaluator
    from dataclasses import dataclass

    def model(key):
        provider = OpenAIProvider(base_url="http://127.0.0.1:9/v1", api_key=key)
        return OpenAIChatModel("small", provider=provider)

    def answer(x, llm, api_key, settings, database):
        told = [os.environ["ACME_TOKEN"], llm.client.api_key, api_key, settings, database]
        set_eval_attribute("request", told)
        if x == 9:
            raise ValueError(f"refused {told}: sk-PLANTED0nowhere0known0")
        return str(told)

    @dataclass
    class Judge(Evaluator):
        model: object
        model_settings: dict

        def evaluate(self, ctx):
            told = f"{self.model.client.api_key} {self.model_settings}"
            if ctx.inputs == 3:
                raise ValueError(told)
            return told

    headers = {"extra_headers": {"Helicone-Auth": "Bearer PLANTED-judge-header"}}
    ev.sweep(
        answer,
        cases=[{"inputs": n} for n in range(10)],
        llm=[model("PLANTED-model")],
        api_key="PLANTED-parameter",
        settings={"extra_headers": {"X-Api-Key": "PLANTED-header"}},
        database="postgres://me:PLANTED-url@db/cases",
        evaluators=[Judge(model("PLANTED-judge"), headers)],
        version=os.environ["ACME_TOKEN"],
        retries=0,
    ).verdict()
"""


def test_no_planted_secret_reaches_the_store_or_the_terminal(repo):
    repo.write("eval.py", PLANTED)
    done = repo.python("eval.py", env={"ACME_TOKEN": "PLANTED-environment"})
    files = [path for path in (repo.root / ".oryx").rglob("*") if path.is_file()]
    stored = "".join(
        str(
            pq.ParquetFile(path).read().to_pylist()
            if path.suffix == ".parquet"
            else path.read_bytes()
        )
        for path in files
    )
    assert "ValueError: refused" in stored
    assert f"postgres://me:{REDACTED}@db/cases" in stored
    assert "PLANTED" not in stored + done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "x"),
        ("apiKey", "abc"),
        ("x-goog-api-key", "abc"),
        ("AWS_SECRET_ACCESS_KEY", "abc"),
        ("Authorization", "Bearer abc"),
        ("Cookie", "session=abc; theme=dark"),
        ("token", "hf_AbCdEfGh12345678"),
        ("OPENAI_KEY", "0123456789abcdef0123456789"),
    ],
)
def test_credentials_are_known_by_name_and_shape(name, value):
    assert is_credential(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_TOKEN", "4096"),
        ("USE_AUTH", "true"),
        ("stop_token", "<|end_of_text_01|>"),
        ("PROMPT_KEY", "friendly_v2"),
        ("answer_key", "B"),
        ("SECRET", "elephant"),
        ("api_key", "Questions about keys and quotas"),
        ("authorization", "approved"),
        ("cookie", "biscuit"),
        ("model", "claude-sonnet-4-5-20250929"),
    ],
)
def test_settings_that_resemble_credentials_are_not_taken_for_them(name, value):
    assert not is_credential(name, value, wary=True)


def test_a_placeholder_key_does_not_blank_honest_text(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    text = "Use ollama with postgres: the bearer certificate sk-learn-compatible."
    secrets.learn_environment()
    assert secrets.message(text) == text


@given(st.text(), st.text(st.characters(exclude_categories=["Z", "C"]), min_size=12), st.text())
def test_a_known_secret_is_removed_wherever_it_stands(before, secret, after):
    secrets.learn({"headers": [("x-api-key", secret)]})
    assert secret not in secrets.text(before + secret + after)


@pytest.mark.parametrize(
    "value",
    ["claude-3-5-sonnet-20241022", "meta-llama/Llama-3.1-70B-Instruct", "prompts/classifier2/a.md"],
)
def test_a_models_name_or_a_path_is_no_credential_for_being_called_a_key(value):
    assert secrets.shown({"model_key": value}) == {"model_key": value}


def test_a_key_in_a_urls_query_is_removed_wherever_it_turns_up():
    secret = "9fK2mQ7xL0pZ4vB8nR1tY6wC"
    shown = secrets.shown(f"https://host.example/v1?api-version=2024-10-21&key={secret}")
    assert shown == f"https://host.example/v1?api-version=2024-10-21&key={REDACTED}"
    assert secrets.text(f"sent {secret}") == f"sent {REDACTED}"
