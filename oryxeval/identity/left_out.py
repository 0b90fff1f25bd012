"""All that is left out of keys and reads by its name. docs/reruns.md lists the same.

A value that is wrongly kept costs a call run again; one that is wrongly left out gives a stale
result. So these are exact names, and nothing here is guessed from how a value looks.
"""

import os
import re
from functools import lru_cache

CREDENTIALS = (
    *("api_key", "apikey", "authorization", "auth_token", "client_secret", "subscription_key"),
    *("hf_token", "github_token", "azure_ad_token", "aws_bearer_token_bedrock"),
    *("aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
)
"""In any case, alone or at the end of a longer name: `OPENAI_API_KEY`, `X-Api-Key`, `apiKey`."""
PLACE_VARIABLES = ("HOME", "PATH", "PWD", "TMPDIR", "TEMP", "TMP", "ORYX_DIR")
MACHINE_VARIABLES = (
    *("_", "OLDPWD", "SHLVL", "CI", "PYTEST_CURRENT_TEST", "VIRTUAL_ENV", "PYTHONPATH"),
    "TIKTOKEN_CACHE_DIR",
    *("TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NETRC"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
"""These count where the project's code names them."""
PATHS = (
    *("/proc", "/sys", "/dev", "/run", "/bin", "/sbin", "/lib", "/usr/bin", "/usr/lib", "/System"),
    *("/etc/ssl", "/etc/pki", "/etc/os-release", "/etc/mime.types"),
    *("~/.aws", "~/.azure", "~/.config/gcloud", "~/.ssh", "~/.cache/huggingface/token"),
)
FILE_NAMES = ("__pycache__", ".git", ".netrc", "_netrc", ".pgpass")
FILE_ENDINGS = (".pyc", ".pem", ".crt")
LIBRARY_ATTRIBUTES = {
    "_state": ("httpx", "httpx2"),
    "_platform": ("openai", "anthropic"),
    "_lazy_tracer": ("anthropic",),
    "_entered_count": ("pydantic_ai",),
    "_exit_stack": ("pydantic_ai",),
    "_own_client_loop": ("pydantic_ai",),
    "last_model_request_parameters": ("pydantic_ai",),
    "stage": ("dspy.Predict",),
    "history": ("dspy.BaseLM", "dspy.Predict"),
    "trace": ("dspy.dotdict",),
    "id": ("langchain_core.SystemMessage",),
}
"""Random ids, and what clients note as they are used, each with its packages or classes."""
PLUMBING = (
    *("thread", "threading", "asyncio", "concurrent", "multiprocessing", "queue", "ssl", "socket"),
    *("socketserver", "select", "selectors", "logging", "io", "tempfile", "weakref", "weakrefset"),
    *("abc", "http.server", "http.cookiejar", "anyio", "trio", "httpcore", "httpcore2", "urllib3"),
    *("h11", "filelock", "pydantic_core", "opentelemetry", "logfire", "logfire_api", "loguru"),
    *("structlog", "rich", "tqdm", "pytest", "pluggy", "IPython", "ipykernel", "distributed"),
)
"""Modules whose objects are locks, connections and loggers. Their state does not count."""

_CREDENTIAL = re.compile(rf"(?i)(.*[_.-])?({'|'.join(CREDENTIALS).replace('_', '[_-]')})")
_MOUNTS = ("/dev/shm/", "/run/media/")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+(?=@)")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w-]{1,64})=([\w%+/=.~-]{8,})")
_SHORTEST_KEY = 8
_MARK = "[redacted]"


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    return len(name) < 80 and bool(_CREDENTIAL.fullmatch(name))


def is_key(name: object, value: object) -> bool:
    """Whether a named value is a credential. Words are none: `{"api_key": "account_access"}`."""
    if not (isinstance(name, str) and isinstance(value, str) and is_credential_name(name)):
        return False
    token = re.sub(r"^([Bb]earer|Basic|Token) ", "", value.strip())
    return " " not in token and not re.fullmatch(r"[A-Za-z_]{1,19}", token)


def keys_in_environment() -> list[str]:
    """The credentials in variables, longest first. They are left out under any other name too."""
    keys = {value for name, value in os.environ.copy().items() if is_key(name, value)}
    return sorted((key for key in keys if len(key) >= _SHORTEST_KEY), key=len, reverse=True)


def without_keys(text: str, keys: list[str]) -> str:
    """The text without these keys, and without the password or key of any URL in it."""
    for key in keys:
        text = text.replace(key, _MARK)
    if "://" not in text:
        return text
    text = _URL_PARAMETER.sub(lambda p: f"{p[1]}={_MARK}" if is_key(p[1], p[2]) else p[0], text)
    return _URL_PASSWORD.sub(rf"\1{_MARK}", text)


def is_bookkeeping(kind: type, attribute: str) -> bool:
    places = LIBRARY_ATTRIBUTES.get(attribute, ())
    for base in kind.__mro__ if places else ():
        package = base.__module__.partition(".")[0]
        if package in places or f"{package}.{base.__name__}" in places:
            return True
    return False


def counts_variable(name: str, *, named_by_project: bool = False) -> bool:
    if name in PLACE_VARIABLES or is_credential_name(name):
        return False
    return named_by_project or name.upper() not in MACHINE_VARIABLES


def counts_path(path: str, *, in_project: bool) -> bool:
    path = path.replace(os.sep, "/")
    if path.endswith(FILE_ENDINGS) or not set(path.split("/")).isdisjoint(FILE_NAMES):
        return False
    if in_project or path.startswith(_MOUNTS):
        return True
    return not (path + "/").startswith(_places(os.path.expanduser("~")))


@lru_cache(maxsize=4)
def _places(home: str) -> tuple[str, ...]:
    return tuple(place.replace("~", home).replace(os.sep, "/") + "/" for place in PATHS)
