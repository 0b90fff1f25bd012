"""The adapters are in place during a sweep only, and import no client."""

import threading
from multiprocessing.pool import ThreadPool

import httpx
from support.provider import Provider

from oryxeval.requests import adapters


def test_everything_is_restored_when_the_last_sweep_ends():
    owners = [httpx.HTTPTransport, threading.Thread, ThreadPool]
    before = [dict(vars(owner)) for owner in owners]
    with adapters.installed():
        with adapters.installed():
            pass
        assert all(vars(owner) != was for owner, was in zip(owners, before, strict=True))
    assert [vars(owner) for owner in owners] == before


def test_another_librarys_patch_outlasts_a_sweep(monkeypatch):
    original = httpx.HTTPTransport.handle_request
    with adapters.installed():
        ours = httpx.HTTPTransport.handle_request
        # By name, or it would count as a setting of httpx in every other test of this process.
        monkeypatch.setattr("httpx.HTTPTransport.handle_request", lambda *args: ours(*args))
        theirs = httpx.HTTPTransport.handle_request
    assert httpx.HTTPTransport.handle_request is theirs
    with Provider() as provider:
        assert httpx.get(provider.url + "/prompt", verify=False).text == provider.prompt
    monkeypatch.undo()
    with adapters.installed():
        pass
    assert httpx.HTTPTransport.handle_request is original


LATE = """
    import sys
    import oryxeval as ev

    def ask(text):
        import urllib3
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
        return urllib3.request("POST", URL + "/v1/chat/completions", json=body).json()["id"]

    assert "urllib3" not in sys.modules
    ev.sweep(ask, cases=[{"input": "one"}])
    print(ev.sweep(lambda text: ask(text).upper(), cases=[{"input": "one"}]).df["output"][0])
    assert not {"aiohttp", "httpx", "dspy"} & set(sys.modules)
    assert type(sys.modules["urllib3"].__loader__).__name__ == "SourceFileLoader"
"""


def test_a_client_imported_inside_a_call_is_seen_and_no_other_is_imported(folder):
    with Provider() as provider:
        folder.write("eval.py", LATE.replace("URL", repr(provider.url)))
        assert "CHATCMPL-1" in folder.python("eval.py").stdout
    assert provider.paid() == 1
