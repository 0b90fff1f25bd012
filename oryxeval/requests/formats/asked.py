"""Telling a request to a model from all other traffic, by its path and its body together."""

import re
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from oryxeval.requests.formats.events import parse_json


class Asked(NamedTuple):
    """A request to a model. `data` is its parsed body.

    A `stateful` request rests on something that the server keeps and may change, such as a
    conversation, so an earlier reply cannot stand in for a new one.
    """

    format: str
    model: str | None = None
    stateful: bool = False
    data: Any = None


class _Api(NamedTuple):
    """How requests in one format are known."""

    format: str
    path: str
    """A pattern for the end of the path. Its group, if it has one, is the model."""
    fields: tuple[str, ...]
    """The body has one of these."""


_AZURE = r"(?:/deployments/([^/]+))?"
_GOOGLE = r"/(?:models|tunedModels|endpoints)/([^/:]+):"
_ROUTES = (
    _Api("chat", _AZURE + "/chat/completions", ("messages",)),
    _Api("chat", "/serving-endpoints/([^/]+)/invocations", ("messages",)),
    _Api("completions", _AZURE + "/completions", ("prompt",)),
    _Api("responses", _AZURE + "/responses(?:/compact)?", ("input", "prompt", "instructions")),
    _Api("messages", "/messages", ("messages",)),
    _Api("messages", _GOOGLE + "(?:rawPredict|streamRawPredict)", ("anthropic_version",)),
    _Api("chat", _GOOGLE + "(?:rawPredict|streamRawPredict)", ("messages",)),
    _Api("ollama", "/api/chat", ("messages",)),
    _Api("ollama", "/api/generate", ("prompt",)),
    _Api("ollama-embeddings", "/api/embed", ("input",)),
    _Api("ollama-embeddings", "/api/embeddings", ("prompt",)),
    _Api("embeddings", _AZURE + "/embeddings", ("input",)),
    _Api("embeddings", "/embed", ("texts", "inputs")),
    _Api("rerank", "/rerank", ("documents",)),
    _Api("gemini", _GOOGLE + "(?:generateContent|streamGenerateContent)", ("contents",)),
    _Api("gemini-embeddings", _GOOGLE + "embedContent", ("content",)),
    _Api("gemini-embeddings", _GOOGLE + "batchEmbedContents", ("requests",)),
    _Api("gemini-embeddings", "/models/([^/:]*embedding[^/:]*):predict", ("instances",)),
    _Api("converse", "/model/(.+)/converse(?:-stream)?", ("messages", "promptVariables")),
    _Api(
        "invoke",
        "/model/(.+)/invoke(?:-with-response-stream)?",
        ("messages", "prompt", "message", "inputText", "inputImage", "texts", "documents"),
    ),
)


def recognise(method: str, url: str, body: bytes) -> Asked | None:
    """What a request asks of a model, or None if it is some other request."""
    routes = _routes(url.partition("?")[0]) if method.upper() == "POST" else ()
    data = parse_json(body) if routes else None
    if not isinstance(data, dict):
        return None
    named = data["model"] if isinstance(data.get("model"), str) else None
    for route, in_path in routes:
        # Google repeats the path's model with a prefix. Azure's path has only a deployment's name.
        model = in_path if route.format.startswith("gemini") else named or in_path
        # A chat's path is so distinctive that the server may choose the model.
        for_a_model = model or route.format == "chat" or _kept_prompt(data)
        if for_a_model and any(field in data for field in route.fields):
            return Asked(route.format, model, _is_stateful(route.format, model, data), data)
    return None


@lru_cache(maxsize=1024)
def _routes(address: str) -> tuple[tuple[_Api, str | None], ...]:
    """The routes that fit an address, each with the model that the address names."""
    found = ((route, re.search(route.path + "/?$", address)) for route in _ROUTES)
    return tuple(
        (route, unquote(match[1]) if match.lastindex else None) for route, match in found if match
    )


def _kept_prompt(data: dict[str, Any]) -> dict[str, Any] | None:
    """A reference to a prompt that OpenAI keeps, which also names the model."""
    prompt = data.get("prompt")
    return prompt if isinstance(prompt, dict) and str(prompt.get("id"))[:5] == "pmpt_" else None


def _is_stateful(format: str, model: str | None, data: dict[str, Any]) -> bool:
    # A kept prompt with no version can be edited on the server, unseen in the request.
    if format == "responses":
        prompt = _kept_prompt(data)
        unpinned = prompt is not None and not prompt.get("version")
        return bool(unpinned or data.get("conversation") or data.get("background"))
    if format == "messages":
        container = data.get("container")
        return bool(container.get("id") if isinstance(container, dict) else container)
    return format in ("converse", "invoke") and bool(re.search(r":prompt/\w+$", model or ""))
