"""Edits, and the calls and scorings that each must cost. test_reruns.py runs them.

A scenario is an eval file in a folder of its own. Its code defines `answer`, and may set `CASES`
and `OPTIONS`. `CALL(...)` and `SCORE(...)` write a line to a log, which is how calls are counted.
There are two cases, so an arm that re-runs makes two calls.
"""

# ruff: noqa: E501 (the scenarios' own lines of code are kept whole)

import os
import sqlite3
from contextlib import closing
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq


class Scenario(NamedTuple):
    name: str
    code: str
    files: dict
    edits: tuple
    calls: str
    """What `CALL` logs after the edit, sorted: a dot for each call, or the arm's name."""
    scores: str | None
    reason: str | None
    reusable: bool = True
    """False where `oryx status` bills the calls again, even with no edit."""


def reruns(name, code, *edits, files=(), calls="..", reason=None):
    return Scenario(name, code, dict(files), edits, calls, None, reason)


def always(name, code, *edits, files=(), reason=None):
    return Scenario(name, code, dict(files), edits, "..", None, reason, reusable=False)


def free(name, code, *edits, files=()):
    return Scenario(name, code, dict(files), edits, "", "", None)


def rescores(name, code, *edits, files=(), scores="..", reason=None):
    return Scenario(name, code, dict(files), edits, "", scores, reason)


def returning(expression, before="", arguments="x"):
    return f"{before}\ndef answer({arguments}):\n    CALL()\n    return {expression}\n"


def two_arms(expression, before=""):
    body = f"def answer(x, arm):\n    CALL(arm)\n    return {expression}\n"
    return f"{before}\n{body}OPTIONS = dict(arm=['a', 'b'])\n"


def scored(verdict, before="", answer=None):
    """Two scorers: the one under test logs a dot, and the one to be left alone logs a `!`."""
    return f"""{before}
{answer or returning("x")}
def judge(ctx):
    SCORE()
    return {verdict}
def other(ctx):
    SCORE("!")
    return True
OPTIONS = dict(evaluators=[judge, other])
"""


def parquet(text):
    return lambda path: pq.write_table(pa.table({"text": [text]}), path)


def database(text):
    def write(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("create table if not exists facts (text)")
            db.execute("delete from facts")
            db.execute("insert into facts values (?)", [text])

    return write


def setting(name, code, edit):
    """The library is set up in a module that the function, which is in another, never reaches."""
    library = f"zenith_{name}"
    files = {
        f"site-packages/{library}.py": "url = ''\ndef configure(**given):\n    globals().update(given)",
        "helper.py": f"import {library}\n{library}.configure(url='one')",
        "app.py": f"import {library}\ndef answer(x, tell):\n    tell()\n    return {library}.url",
    }
    start = "import sys\nsys.path.append(str(HERE / 'site-packages'))\nfrom app import answer\n"
    code = f"{start}{code.replace('zenith', library)}\nOPTIONS = dict(tell=lambda: CALL())"
    return reruns(name, code, edit, files=files)


def importing(library):
    """The library is first imported by a call."""
    start = "import sys\nsys.path.append(str(HERE / 'site-packages'))\n"
    return f"{start}def answer(x):\n    import {library}\n    CALL()\n    return {library}.ask()"


def library_that_loads_dotenv(name):
    source = f"""import os
os.environ['{name}_word'] = open(os.path.dirname(os.path.dirname(__file__)) + '/.env').read()
def ask():
    return os.environ['{name}_word']"""
    return {f"site-packages/{name}.py": source, ".env": "one"}


def keeping_size_and_time(path):
    before = path.stat()
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def dated(text, seconds):
    def write(path):
        path.write_text(text)
        os.utime(path, (seconds, seconds))

    return write


CODE = "eval.py", "one", "two"
HELPER = "helper.py", "one", "two"
PROMPT = "p.md", "one", "two"
ONE = {"p.md": "one"}
A_AND_B = {"prompts/a.md": "A", "prompts/b.md": "one"}
B = "prompts/b.md", "one", "two"
READ = "(HERE / 'p.md').read_text()"
CACHED = "import functools\n@functools.cache\ndef load(name):\n    return (HERE / name).read_text()"
LOGS_TO_SQLITE = """import sqlite3
def answer(x):
    CALL()
    with sqlite3.connect(HERE / 'f.db') as db:
        db.execute('create table if not exists log (text)')
        db.execute('insert into log values (?)', [x])
        return db.execute('select * from facts').fetchone()[0]
"""
TASK = """import oryxeval as ev
def helper(task):
    return {body}
class Task(ev.TaskEval):
    dataset = [{{'inputs': 'p', 'expected': 'one'}}]
    retries = 1
    word = ''
    def case(self, inputs):
        CALL()
        return {result}
answer, CASES = Task, []
"""
NATIVE = (
    "import pyarrow as pa\ndef search(folder):\n    return pa.OSFile(f'{folder}/0' + 'f3a').read()"
)
APP = {
    "app/__init__.py": "",
    "app/cli.py": "from . import words\nprint(words.WORD, open('p.md').read())",
    "app/words.py": "WORD = 'one'",
    "p.md": "one",
}
RUN_APP = returning(
    "subprocess.check_output([sys.executable, '-S', '-m', 'app.cli'], cwd=HERE)",
    "import subprocess, sys",
)
LIBRARY = "site-packages/acme_sdk-1.0.dist-info/METADATA"

ENVIRONMENT = {
    "REPLY_STYLE": ("one", "two"),
    "REPLY_EXTRA": (None, "two"),
    "REPLY_TONE": (None, "two"),
    "ACME_API_KEY": ("first-planted-key-4711", "second-planted-key-0815"),
    "shop_voice": ("one", "two"),
    "APP_AUTH": ("oauth2_pkce", "oauth2_device"),
    "UNRELATED": ("one", "two"),
    "SHOP_INDEX": ("shelf/0f3a", "shelf/0f3a"),
}
"""Each variable before and after the edits."""

RERUNS = [
    # This one stays first: it is the one whose file is read before oryxeval is imported.
    reruns(
        "read_before_oryx_is_imported",
        returning("load('p' + '.md')", f"{CACHED}\nload('p' + '.md')"),
        PROMPT,
        files=ONE,
        reason="load changed",
    ),
    reruns("function", returning("'one'"), CODE, reason="function/eval.py: answer changed"),
    reruns("docstring", "def answer(x):\n    'one'\n    CALL()\n    return x", CODE),
    reruns("lambda", "answer = lambda x: CALL() or 'one'", CODE),
    reruns("async_function", "async def answer(x):\n    CALL()\n    return 'one'", CODE),
    reruns("constant", returning("WORD", "WORD = 'one'"), CODE, reason="eval.py: WORD changed"),
    reruns("default", returning("word", "WORD = 'one'", "x, word=WORD"), CODE),
    reruns(
        "helper_in_a_module",
        returning("build_prompt()", "from helper import build_prompt"),
        HELPER,
        files={"helper.py": "def build_prompt():\n    return 'one'"},
        reason="helper_in_a_module/helper.py: build_prompt changed",
    ),
    reruns(
        "constant_deep_in_a_package",
        returning("app.llm.ask()", "import app.llm"),
        ("app/settings.py", "one", "two"),
        files={
            "app/__init__.py": "",
            "app/settings.py": "MODEL = 'one'",
            "app/llm.py": "from . import settings\ndef ask():\n    return settings.MODEL",
        },
        reason="app/settings.py: MODEL changed",
    ),
    reruns(
        "import_inside_the_function",
        "def answer(x):\n    from helper import word\n    CALL()\n    return word()",
        HELPER,
        files={"helper.py": "WORD = 'one'\ndef word():\n    return WORD"},
    ),
    reruns(
        "import_after_changing_the_path",
        "import sys\ndef answer(x):\n    sys.path.append(str(HERE / 'lib'))\n"
        "    import late\n    CALL()\n    return late.WORD",
        ("lib/late.py", "one", "two"),
        files={"lib/late.py": "WORD = 'one'"},
    ),
    reruns(
        "computed_import",
        returning(
            "importlib.import_module(f'plugins.{NAME}').WORD",
            "import importlib, plugins.first\nNAME = 'first'",
        ),
        ("plugins/first.py", "one", "two"),
        files={"plugins/__init__.py": "", "plugins/first.py": "WORD = 'one'"},
    ),
    reruns(
        "computed_attribute",
        returning("getattr(helper, 'wo' + 'rd')()", "import helper"),
        HELPER,
        files={"helper.py": "def word():\n    return 'one'"},
    ),
    reruns("computed_global", returning("globals()['WO' + 'RD']", "WORD = 'one'"), CODE),
    reruns(
        "method_of_a_base_class",
        returning(
            "Bot().say()",
            "class Base:\n    def word(self):\n        return 'one'\n"
            "class Bot(Base):\n    def say(self):\n        return self.word()",
        ),
        CODE,
        reason="Base.word changed",
    ),
    reruns(
        "state_of_an_object",
        returning(
            "bot.say()",
            "class Bot:\n    def __init__(self, word):\n        self._word = word\n"
            "    @property\n    def word(self):\n        return self._word\n"
            "    def say(self):\n        return self.word\nbot = Bot('one')",
        ),
        CODE,
    ),
    reruns(
        "super_call",
        "class Base:\n    def say(self, x):\n        return 'one'\n"
        "class Bot(Base):\n    def say(self, x):\n        CALL()\n        return super().say(x)\n"
        "answer = Bot().say",
        CODE,
    ),
    reruns(
        "callable_object",
        "from dataclasses import dataclass\n@dataclass\nclass Bot:\n    word: str = 'one'\n"
        "    def __call__(self, x):\n        CALL()\n        return self.word\nanswer = Bot()",
        CODE,
    ),
    reruns(
        "field_description",
        returning(
            "str(Reply.model_json_schema())",
            "from pydantic import BaseModel, Field\n"
            "class Reply(BaseModel):\n    text: str = Field(description='one')",
        ),
        CODE,
    ),
    reruns(
        "method_of_the_inputs",
        "from dataclasses import dataclass\n@dataclass\nclass Turn:\n    n: int\n"
        "    def text(self):\n        return 'one'\n"
        + returning("x.text()")
        + "CASES = [{'inputs': Turn(1)}, {'inputs': Turn(2)}]",
        CODE,
    ),
    reruns(
        "enum_value",
        returning("Tone.CALM.value", "import enum\nclass Tone(enum.Enum):\n    CALM = 'one'"),
        CODE,
    ),
    reruns(
        "decorator",
        returning("x", "from helper import signed\n@signed"),
        HELPER,
        files={
            "helper.py": "import functools\ndef signed(f):\n    @functools.wraps(f)\n"
            "    def wrapper(x):\n        return f(x) + 'one'\n    return wrapper"
        },
    ),
    reruns(
        "helper_under_a_library_decorator",
        returning("word()", "import tenacity\n@tenacity.retry\ndef word():\n    return 'one'"),
        CODE,
    ),
    reruns(
        "registry_filled_by_a_decorator",
        returning(
            "TOOLS[x[:0] + 'word']()",
            "TOOLS = {}\ndef tool(f):\n    TOOLS[f.__name__] = f\n@tool\ndef word():\n    return 'one'",
        ),
        CODE,
    ),
    reruns(
        "config_set_at_top_level",
        "STATE = {'calls': 0, 'word': ''}\ndef setup():\n    STATE['word'] = 'one'\nsetup()\n"
        "def answer(x):\n    CALL()\n    STATE['calls'] += 1\n    return dict(STATE)['word']",
        CODE,
    ),
    reruns(
        "helper_patched_from_the_eval",
        returning("helper.ask()", "import helper\nhelper.word = lambda: 'one'"),
        CODE,
        files={"helper.py": "def word():\n    return ''\ndef ask():\n    return word()"},
    ),
    reruns(
        "closure",
        "def make(word):\n    def answer(x):\n        CALL()\n        return word\n"
        "    return answer\nanswer = make('one')",
        CODE,
    ),
    reruns(
        "partial",
        returning("word", "import functools", "x, word")
        + "answer = functools.partial(answer, word='one')",
        CODE,
    ),
    reruns("setting", returning("word", "", "x, word") + "OPTIONS = dict(word='one')", CODE),
    reruns("regex", returning("RULE.pattern", "import re\nRULE = re.compile('one')"), CODE),
    reruns("array", returning("str(A[0])", "import numpy as np\nA = np.array(['one'])"), CODE),
    reruns(
        "data_frame",
        returning("df.text[0]", "import pandas as pd\ndf = pd.read_csv(HERE / 't.csv')"),
        ("t.csv", "one", "two"),
        files={"t.csv": "text\none"},
        reason="t.csv changed",
    ),
    reruns(
        "seed",
        returning("type(dice).__name__", "import random\ndice = random.Random('one')"),
        CODE,
    ),
    reruns(
        "native_object",
        returning(
            "db.cursor().execute('from t').fetchall()[0][0]",
            "import duckdb\ndb = duckdb.connect()\ndb.sql(\"create table t as select 'one'\")",
        ),
        CODE,
    ),
    reruns(
        "template_from_a_string",
        returning("T.render(one=1, two=2)", "import jinja2\nT = jinja2.Template('{{ one }}')"),
        ("eval.py", "{{ one", "{{ two"),
    ),
    reruns("file_read_on_each_call", returning(READ), PROMPT, files=ONE, reason="p.md changed"),
    reruns(
        "file_read_at_import",
        returning("PROMPT", "from helper import PROMPT"),
        PROMPT,
        files=ONE | {"helper.py": "PROMPT = open(__file__.replace('helper.py', 'p.md')).read()"},
        reason="file_read_at_import/p.md changed",
    ),
    reruns(
        "file_behind_a_cache",
        two_arms("load('p' + '.md')", CACHED),
        PROMPT,
        files=ONE,
        calls="aabb",
    ),
    reruns(
        "cache_filled_at_top_level",
        returning("load('p' + '.md')", f"import oryxeval\n{CACHED}\nload('p' + '.md')"),
        PROMPT,
        files=ONE,
    ),
    reruns(
        "cache_filled_by_an_earlier_sweep",
        f"import oryxeval as ev\n{CACHED}\n"
        "ev.sweep(lambda x: load('p' + '.md'), name='warm-up', cases=[{'inputs': 0}], reset=True)"
        + returning("load('p' + '.md') + x"),
        PROMPT,
        files=ONE,
    )._replace(reusable=False),  # `oryx status` makes no call, so it finds the cache empty.
    reruns(
        "file_kept_in_a_global",
        two_arms(
            "load()",
            "TEXT = None\ndef load():\n    global TEXT\n"
            "    TEXT = TEXT or (HERE / ('p' + '.md')).read_text()\n    return TEXT",
        ),
        PROMPT,
        files=ONE,
        calls="aabb",
    ),
    reruns(
        "jinja_include",
        two_arms(
            "env.get_template('main.j2').render()",
            "import jinja2\nenv = jinja2.Environment(loader=jinja2.FileSystemLoader(HERE))",
        ),
        PROMPT,
        files=ONE | {"main.j2": "{% include 'p.md' %}"},
        calls="aabb",
        reason="jinja_include/p.md changed",
    ),
    reruns(
        "file_read_in_a_thread",
        returning(
            "pool.submit((HERE / ('p' + '.md')).read_text).result()",
            "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor()",
        ),
        PROMPT,
        files=ONE,
    ),
    reruns(
        "file_read_by_pyarrow",
        returning(
            "str(pq.read_table(HERE / 'data' / 't.parquet')[0][0])", "import pyarrow.parquet as pq"
        ),
        ("data/t.parquet", parquet("two")),
        files={"data/t.parquet": parquet("one")},
        reason="data/t.parquet changed",
    ),
    reruns(
        "computed_name_read_by_pyarrow",
        returning(
            "str(pq.read_table(f'{HERE}/data/{x[:0]}t.parquet')[0][0])",
            "import pyarrow.parquet as pq",
        ),
        ("data/t.parquet", parquet("two")),
        files={"data/t.parquet": parquet("one")},
    ),
    reruns(
        "native_read_that_a_scorer_repeats",
        scored(
            "bool(open(HERE / 'p.md').read())",
            "import pyarrow as pa",
            returning("pa.OSFile(f'{HERE}/p.md').read()"),
        ),
        PROMPT,
        files=ONE,
    ),
    reruns(
        "package_data",
        returning("pkgutil.get_data('kit', 'p' + '.md')", "import kit, pkgutil"),
        ("kit/p.md", "one", "two"),
        files={"kit/__init__.py": "", "kit/p.md": "one"},
    ),
    reruns(
        "helper_named_like_a_log_method",
        "import helper\ndef answer(x):\n    CALL()\n    words = []\n    helper.add(words)\n    return words",
        HELPER,
        files={"helper.py": "def add(words):\n    words.append('one')"},
    ),
    reruns(
        "variable_with_a_default", returning("os.environ.setdefault('REPLY_TONE', '')", "import os")
    ),
    reruns(
        "sqlite_opened_on_each_call",
        returning(
            "sqlite3.connect(HERE / ('f' + '.db')).execute('select * from facts').fetchone()[0]",
            "import sqlite3",
        ),
        ("f.db", database("two")),
        files={"f.db": database("one")},
    ),
    reruns(
        "sqlite_opened_once",
        returning(
            "db.execute('select * from facts').fetchone()[0]",
            "import sqlite3\ndb = sqlite3.connect(HERE / 'f.db', check_same_thread=False)",
        )
        + "OPTIONS = dict(concurrency=1)",
        ("f.db", database("two")),
        files={"f.db": database("one")},
    ),
    always(
        "table_beside_a_log_table",
        LOGS_TO_SQLITE,
        ("f.db", database("two")),
        files={"f.db": database("one")},
        reason="table_beside_a_log_table/f.db changed",
    ),
    always(
        "file_that_every_call_reads_and_writes",
        "def answer(x):\n    CALL()\n    n = HERE / 'notes.txt'\n    text = n.read_text()\n"
        "    n.write_text(text + x)\n    return text[:3]\nOPTIONS = dict(concurrency=1)",
        ("notes.txt", "one", "two"),
        files={"notes.txt": "one"},
        reason="notes.txt changed",
    ),
    always(
        "state_that_cannot_be_seen",
        "def make():\n    words = (w for w in ['one'] * 9)\n    return lambda x: CALL() or next(words)\n"
        "answer = make()\nOPTIONS = dict(concurrency=1)",
        reason="words is a generator that oryx cannot see into",
    ),
    always(
        "field_that_differs_in_each_process",
        returning(
            "program.word",
            "import os, types\nprogram = types.SimpleNamespace(word='', stage=os.urandom(4).hex())\n"
            "def keep(p): return p",
        ).replace("return program", "return keep(program)"),
        reason="eval.py: program.stage changed\n      field_that_differs_in_each_process/eval.py: program.stage differs with no edit",
    ),
    reruns(
        "default_that_the_first_call_wrote",
        "def answer(x):\n    CALL()\n    if not (HERE / 'p.md').exists():\n"
        f"        (HERE / 'p.md').write_text('one')\n    return {READ}",
        ("p.md", "two"),
    ),
    reruns(
        "subclass_that_nothing_names",
        returning("[kind.word for kind in Tool.__subclasses__()]", "class Tool: ...")
        + "class Search(Tool):\n    word = 'one'",
        CODE,
    ),
    setting("library_set_by_the_script", "import zenith\nzenith.url = 'one'", CODE),
    setting("library_set_by_an_import", "import helper", HELPER),
    setting(
        "library_set_in_a_function",
        "def start():\n    from zenith import configure\n    word = 'one'\n    configure(url=word)\nstart()",
        CODE,
    ),
    setting(
        "library_set_through_a_helper",
        "import zenith\ndef use(url):\n    zenith.configure(url=url)\ndef start():\n    use('one')\nstart()",
        CODE,
    ),
    setting(
        "library_set_in_a_method",
        "import zenith\nclass App:\n    def __init__(self, url):\n        setattr(zenith, 'url', url)\nApp('one')",
        CODE,
    ),
    reruns(
        "file_given_to_a_subprocess",
        returning(
            "subprocess.check_output(['cat', HERE / ('p' + '.md')], text=True)", "import subprocess"
        ),
        PROMPT,
        files=ONE,
    ),
    reruns(
        "file_added_to_a_glob",
        returning("len(list(HERE.glob('docs/*.md')))"),
        ("docs/new.md", "new"),
        files={"docs/old.md": "old"},
        reason="other files match file_added_to_a_glob/docs/*.md",
    ),
    reruns(
        "file_added_to_a_listing",
        returning("len(os.listdir(HERE / 'docs'))", "import os"),
        ("docs/new.md", "new"),
        files={"docs/old.md": "old"},
    ),
    reruns(
        "optional_file_appears",
        two_arms("(HERE / f'{arm}.md').exists()"),
        ("b.md", "extra"),
        calls="bb",
        reason="b.md now exists",
    ),
    reruns(
        "failed_open_now_succeeds",
        f"def answer(x):\n    CALL()\n    try:\n        return {READ}\n"
        "    except OSError:\n        return ''",
        ("p.md", "extra"),
    ),
    reruns("same_size_and_time", returning(READ), ("p.md", keeping_size_and_time), files=ONE),
    reruns(
        "variable_read_on_each_call",
        returning("os.environ['REPLY_STYLE']", "import os"),
        reason="$REPLY_STYLE changed",
    ),
    reruns("variable_read_at_import", returning("S", "import os\nS = os.getenv('REPLY_STYLE')")),
    reruns("variable_now_set", returning("os.getenv('REPLY_' + 'EXTRA')", "import os")),
    reruns("variable_from_a_copy", returning("dict(os.environ)['REPLY_STYLE']", "import os")),
    reruns(
        "model_name_in_dotenv",
        returning("(HERE / '.env').read_text().split()[-1]"),
        (".env", "one", "two"),
        files={".env": "API_KEY=sk-old\nMODEL=one"},
    ),
    reruns(
        "fixture_of_a_case",
        returning("str(x)", "import oryxeval as ev\nCASES = ev.load_cases(HERE / 'cases.csv')"),
        PROMPT,
        files=ONE | {"cases.csv": "name,inputs\nfirst,@p.md\nsecond,plain"},
        calls=".",
    ),
    reruns(
        "variable_from_a_copy_by_a_computed_name",
        returning("dict(os.environ)['shop' + '_voice']", "import os"),
        reason="the environment changed",
    ),
    reruns("variable_taken_for_a_credential", returning("os.getenv('APP_' + 'AUTH')", "import os")),
    reruns(
        "variable_on_a_command_line",
        returning("subprocess.getoutput('echo $shop_voice')", "import subprocess"),
        reason="$shop_voice changed",
    ),
    reruns(
        "value_named_like_a_key",
        returning("MODEL_KEY", "MODEL_KEY = 'endpoint-3f9a1c7e5b2d4a6f'"),
        ("eval.py", "3f9a", "4e8b"),
    ),
    reruns(
        "literal_named_like_a_key",
        returning("dict(model_key='endpoint-3f9a1c7e5b2d4a6f')"),
        ("eval.py", "3f9a", "4e8b"),
    ),
    reruns(
        "topic_called_api_key", returning("dict(ROUTES)", "ROUTES = {'api_key': 'team_one'}"), CODE
    ),
    reruns(
        "entry_named_like_a_password",
        returning("(HERE / 'config.yaml').read_text()"),
        ("config.yaml", "account", "billing"),
        files={"config.yaml": "reset_password: account"},
    ),
    reruns(
        "file_in_the_users_cache",
        returning("(Path.home() / '.cache' / ('p' + '.md')).read_text()"),
        ("../../home/.cache/p.md", "two"),
        files={"../../home/.cache/p.md": "one"},
    ),
    reruns(
        "folder_that_a_library_reads_natively",
        returning("search(HERE / 'index')", NATIVE),
        ("index/0f3a", "two"),
        files={"index/0f3a": "one"},
        reason="index/0f3a changed",
    ),
    reruns(
        "native_file_beside_one_that_python_reads",
        returning("search(HERE / 'index') + (HERE / 'index' / 'meta.json').read_bytes()", NATIVE),
        ("index/0f3a", "two"),
        files={"index/0f3a": "one", "index/meta.json": "{}"},
    ),
    reruns(
        "native_file_that_a_case_names",
        returning("pa.OSFile(str(HERE / x['scan'])).read()", "import pyarrow as pa")
        + "CASES = [{'inputs': {'scan': 'scans/1.pdf'}}]",
        ("scans/1.pdf", "two"),
        files={"scans/1.pdf": "one"},
        calls=".",
        reason="scans/1.pdf changed",
    ),
    reruns(
        "native_file_that_a_variable_names",
        returning("pa.OSFile(str(HERE / os.environ['SHOP_INDEX'])).read()", "import pyarrow as pa"),
        ("shelf/0f3a", "two"),
        files={"shelf/0f3a": "one"},
    ),
    reruns(
        "native_file_that_a_settings_file_names",
        returning(
            "pa.OSFile(str(HERE / json.loads((HERE / 'app.json').read_text())['index'])).read()",
            "import json, pyarrow as pa",
        ),
        ("shelf/0f3a", "two"),
        files={"shelf/0f3a": "one", "app.json": '{"index": "shelf/0f3a"}'},
    ),
    reruns(
        "cached_listing_of_a_folder_that_calls_make_sure_of",
        two_arms(
            "count()",
            "import functools\n@functools.cache\ndef count():\n"
            "    (HERE / 'docs').mkdir(exist_ok=True)\n    return len(os.listdir(HERE / 'docs'))",
        ),
        ("docs/new.md", "new"),
        files={"docs/old.md": "old"},
        calls="aabb",
    ),
    reruns(
        "newest_file_of_a_folder",
        returning("max(HERE.glob('docs/*.md'), key=os.path.getmtime).read_text()"),
        ("docs/a.md", dated("two", 3000)),
        files={"docs/a.md": dated("one", 1000), "docs/b.md": dated("b", 2000)},
    ),
    reruns(
        "size_of_a_file",
        returning("(HERE / 'P.MD'.lower()).stat().st_size"),
        ("p.md", "longer"),
        files=ONE,
    ),
    reruns(
        "variable_that_an_earlier_sweep_loaded",
        "import oryxeval as ev\ndef load(x):\n    os.environ['LOADED'] = (HERE / 'p.md').read_text()\n"
        "ev.sweep(load, name='loader', cases=[{'inputs': 0}])" + returning("os.getenv('LOADED')"),
        PROMPT,
        files=ONE,
    ),
    reruns(
        "dotenv_that_a_library_loads_on_import",
        importing("loader"),
        (".env", "one", "two"),
        files=library_that_loads_dotenv("loader"),
        reason=".env changed",
    ),
    reruns(
        "command_line_parsed_in_the_call",
        "import argparse, sys\nparser = argparse.ArgumentParser()\nparser.add_argument('--word')\n"
        "sys.argv = ['eval.py', '--word', 'one']" + returning("parser.parse_args().word"),
        CODE,
    ),
    reruns(
        "global_in_a_pandas_query",
        returning(
            "len(df.query('text == @WORD'))",
            "import pandas as pd\ndf, WORD = pd.DataFrame({'text': ['two']}), 'one'",
        ),
        CODE,
    ),
    reruns(
        "global_in_a_duckdb_query",
        returning(
            "duckdb.connect().sql('select * from facts').fetchall()[0][0]",
            "import duckdb, pyarrow as pa\nfacts = pa.table({'text': ['one']})",
        ),
        CODE,
    ),
    reruns(
        "native_object_that_a_function_fills",
        returning(
            "db.cursor().execute('from t').fetchall()[0][0]",
            "import duckdb\ndb = duckdb.connect()\n"
            "def fill():\n    db.sql(\"create table t as select 'one'\")\nfill()",
        ),
        CODE,
    ),
    reruns(
        "result_of_a_future",
        returning(
            "word.result()",
            "from concurrent.futures import ThreadPoolExecutor\n"
            "with ThreadPoolExecutor() as pool:\n    word = pool.submit(str, 'one')",
        ),
        CODE,
    ),
    reruns(
        "module_run_by_a_subprocess",
        RUN_APP,
        ("app/cli.py", "print(", "print(2, "),
        files=APP,
        reason="app/cli.py changed",
    ),
    reruns("module_imported_by_a_subprocess", RUN_APP, ("app/words.py", "one", "two"), files=APP),
    reruns("file_named_by_a_subprocess", RUN_APP, PROMPT, files=APP),
    reruns(
        "dataset_that_a_helper_reads",
        TASK.format(result="helper(self)", body="task.dataset"),
        CODE,
        calls=".",
    ),
    reruns(
        "dataset_of_the_class",
        TASK.format(result="helper(0)", body="Task.dataset"),
        CODE,
        calls=".",
    ),
    reruns(
        "top_level_call_into_a_library",
        returning(
            "yaml.dump(1j)",
            "import yaml\nyaml.add_representer(complex, lambda d, _: d.represent_str('one'))",
        ),
        CODE,
    ),
    reruns(
        "library_version",
        returning(
            "acme.ask()", "import sys\nsys.path.append(str(HERE / 'site-packages'))\nimport acme"
        ),
        (LIBRARY, "1.0", "1.1"),
        files={
            "site-packages/acme/__init__.py": "def ask():\n    return 'hello'",
            "site-packages/acme_sdk-1.0.dist-info/RECORD": "acme/__init__.py,,",
            LIBRARY: "Name: acme-sdk\nVersion: 1.0",
        },
        reason="library acme changed (1.0 to 1.1)",
    ),
    reruns(
        "setting_on_a_library",
        returning(
            "brand.ask()",
            "import sys\nsys.path.append(str(HERE / 'site-packages'))\nimport brand\nbrand.model = 'one'",
        ),
        CODE,
        files={"site-packages/brand.py": "def ask():\n    return model"},
    ),
    reruns(
        "watch",
        returning("x") + "OPTIONS = dict(watch='watch/*.md')",
        PROMPT,
        files=ONE,
        reason="watch/p.md changed",
    ),
    reruns(
        "watch_function",
        returning("x") + "OPTIONS = dict(watch=lambda: ev.hash_files('*.md', root=HERE))",
        PROMPT,
        files=ONE,
    ),
    reruns("version", returning("x") + "OPTIONS = dict(version='one')", CODE, reason="version="),
    reruns(
        "single_arms_prompt",
        two_arms("(HERE / 'prompts' / f'{arm}.md').read_text()"),
        B,
        files=A_AND_B,
        calls="bb",
    ),
    reruns(
        "single_arms_prompt_from_a_table",
        two_arms(
            "(HERE / FILES.get(arm)).read_text() + str(SEEN.setdefault(x, 0))",
            "SEEN = {}\nFILES = {'a': 'prompts/a.md', 'b': 'prompts/b.md'}",
        ),
        B,
        files=A_AND_B,
        calls="bb",
    ),
    reruns(
        "single_arms_prompt_and_a_new_case_from_a_configuration",
        two_arms(
            "(HERE / yaml.safe_load((HERE / 'app.yaml').read_text())[arm]).read_text()",
            "import oryxeval as ev, yaml\nCASES = ev.load_cases(HERE / 'cases.csv')",
        ),
        B,
        ("cases.csv", "inputs\np\nq\nr"),
        files=A_AND_B
        | {"cases.csv": "inputs\np\nq"}
        | {"app.yaml": "a: prompts/a.md\nb: prompts/b.md\ncases: cases.csv"},
        calls="abbb",
    ),
    reruns(
        "single_arms_entry",
        two_arms("TEXTS[arm]", "TEXTS = {'a': '', 'b': 'one'}"),
        CODE,
        calls="bb",
    ),
    reruns(
        "single_arms_folder",
        f"{CACHED}\ndef answer(x, folder):\n    CALL(folder[-1])\n    return load(folder + '/p.md')\n"
        "OPTIONS = dict(folder=['a', 'b'])",
        ("b/p.md", "one", "two"),
        files={"a/p.md": "A", "b/p.md": "one"},
        calls="bb",
    ),
    reruns(
        "new_arm",
        two_arms("TEXTS[arm]", "TEXTS = {'a': 'A', 'b': 'B'}"),
        ("eval.py", "'b']", "'b', 'c']"),
        ("eval.py", "'B'}", "'B', 'c': 'C'}"),
        calls="cc",
        reason="new arm",
    ),
    reruns(
        "new_arm_with_its_prompt",
        two_arms("open(f'{HERE}/prompts/{arm}.md').read()"),
        ("eval.py", "'b']", "'b', 'c']"),
        ("prompts/c.md", "C"),
        files=A_AND_B,
        calls="cc",
    ),
    reruns("new_repeat", returning("x") + "OPTIONS = dict(repeats=1)", ("eval.py", "s=1", "s=2")),
    reruns(
        "new_case",
        returning("x", "CASES = [{'inputs': x} for x in 'pq']"),
        ("eval.py", "'pq'", "'pqr'"),
        calls=".",
        reason="1 new case",
    ),
]

FREE = [
    free("nothing", returning(READ), files=ONE),
    free(
        "comments_and_layout",
        returning("word( 'a' )", "from helper import word"),
        ("eval.py", "    return word( 'a' )", '\n    # why\n    return (word(\n"a",\n))'),
        ("helper.py", "def", "# A note.\n\n\ndef"),
        files={"helper.py": "def word(x):\n    return x"},
    ),
    free(
        "unrelated_code",
        returning("helper.used()", "import helper\nWORD = 'one'\ndef unused():\n    return 'one'"),
        CODE,
        HELPER,
        files={"helper.py": "def used():\n    return 1\ndef unused():\n    return 'one'"},
    ),
    free("global_that_a_local_hides", returning("[word for word in x]", "word = 'one'"), CODE),
    free("other_entry_of_a_config", returning("C['a']", "C = {'a': 1, 'b': 'one'}"), CODE),
    free(
        "what_a_method_does_not_reach",
        "class Task:\n    metric = 'one'\n    word = ''\n    def other(self):\n        return 'one'\n"
        "    def case(self, x):\n        CALL()\n        return self.word\nanswer = Task().case",
        CODE,
    ),
    free("lambda_on_the_same_line", "answer, other = lambda x: CALL() or x, lambda x: 'one'", CODE),
    free(
        "cases_reordered_and_renamed",
        returning("x", "CASES = [{'name': 'one' + x, 'inputs': x} for x in 'pq']"),
        CODE,
        ("eval.py", "'pq'", "'qp'"),
    ),
    free(
        "another_metric_and_slice",
        returning("{'one': True, 'two': False}", "import oryxeval as ev")
        + "CASES = [{'inputs': x, 'metadata': {'kind': x}} for x in 'pq']\n"
        "OPTIONS = dict(metric=ev.Metric('m', 'one'))",
        ("eval.py", "'m', 'one')", "'n', 'two'), slices=['kind']"),
    ),
    free("file_saved_unchanged", returning(READ), ("p.md", "one"), files=ONE),
    free(
        "file_beside_the_prompt",
        two_arms("open(f'{HERE}/prompts/{arm}.md').read()"),
        ("prompts/notes.md", "new"),
        files=A_AND_B,
    ),
    free("key_read_on_each_call", returning("bool(os.environ['ACME_API_KEY'])", "import os")),
    free(
        "key_in_a_header",
        returning("len(H)", "import os\nH = {'X-Who': 'me ' + os.environ['ACME_API_KEY']}"),
    ),
    free("key_in_the_code", returning("len(API_KEY)", "API_KEY = 'sk-one'"), CODE),
    free(
        "key_as_a_setting",
        returning("x", "", "x, api_key") + "OPTIONS = dict(api_key='sk-one')",
        CODE,
    ),
    free(
        "key_in_a_settings_file",
        returning("[(HERE / name).read_text()[-5:] for name in ('.env', 'config.json')]"),
        (".env", "old", "new"),
        ("config.json", "old", "new"),
        files={
            ".env": "API_KEY=sk-old\nMODEL=one",
            "config.json": '{"llm": {"api_key": "sk-old", "n": 1}}',
        },
    ),
    free(
        "environment_handed_to_a_subprocess",
        returning("subprocess.call(['true'], env={**os.environ, 'A': x})", "import os, subprocess"),
    ),
    free(
        "key_in_headers",
        returning(
            "len(str(H))",
            "H = {'Authorization': 'Bearer sk-one', 'x-api-key': 'sk-one', 'api-key': 'sk-one'}\n"
            "H = [H, [(b'x-goog-api-key', b'sk-one')], 'postgres://me:one@db/x']",
        ),
        CODE,
    ),
    free(
        "files_that_an_sdk_reads_for_itself",
        returning("[len(open(Path.home() / n).read()) for n in ('.aws/credentials', '.netrc')]"),
        ("../../home/.aws/credentials", "two"),
        ("../../home/.netrc", "two"),
        files={"../../home/.aws/credentials": "one", "../../home/.netrc": "one"},
    ),
    free(
        "new_prompt_beside_a_client",
        two_arms("open(f'{HERE}/prompts/{arm}.md').read() + click.unstyle(x)", "import click"),
        ("prompts/c.md", "C"),
        files=A_AND_B,
    ),
    free(
        "folder_called_like_a_dicts_key",
        returning("click.unstyle({'results': x}.get('results'))", "import click"),
        ("results/a.csv", "two"),
        files={"results/a.csv": "one"},
    ),
    free(
        "retries_of_a_task",
        TASK.format(result="str(helper(self))", body="task.word"),
        ("eval.py", "retries = 1", "retries = 5"),
        CODE,
    ),
    free(
        "log_file",
        "def answer(x):\n    CALL()\n    (HERE / 'logs').mkdir(exist_ok=True)\n"
        "    with open(HERE / 'logs' / 'calls.txt', 'a') as log:\n        log.write(x)\n"
        "    return len(list(HERE.glob('*.md')))",
        ("logs/calls.txt", "cleared"),
    ),
    free(
        "log_whose_size_is_asked",
        "def answer(x):\n    CALL()\n    with open(log := HERE / 'calls.csv', 'a') as file:\n"
        "        file.write(x if log.stat().st_size else 'input')\n    return x",
        ("calls.csv", "cleared"),
    ),
    free(
        "variable_that_a_library_sets_on_import",
        importing("setter"),
        files=library_that_loads_dotenv("setter"),
    ),
    free(
        "temporary_files",
        "import tempfile\ndef answer(x):\n    CALL()\n    with tempfile.TemporaryDirectory() as d:\n"
        "        Path(d, 't').write_text(x)\n        return Path(d, 't').read_text()",
    ),
    free(
        "logged_traceback",
        "import traceback\ndef answer(x):\n    CALL()\n    return bool(traceback.format_stack())",
        ("eval.py", "def answer", "# A note.\ndef answer"),
    ),
    free(
        "counters_and_plumbing",
        "import itertools, logging, random, threading\nlog = logging.getLogger(__name__)\n"
        "lock, dice, ids, calls = threading.Lock(), random.Random(), itertools.count(), ['one']\n"
        "def answer(x):\n    CALL()\n    with lock:\n        calls.append(next(ids))\n"
        "    log.debug(dice.random())\n    return x",
        ("eval.py", "def answer", "calls.append('two')\ndef answer"),
    ),
]

RESCORES = [
    rescores("scorer_code", scored("'one'"), CODE, reason="judge changed"),
    rescores(
        "scorer_helper",
        scored("grade()", "from helper import ask, grade", returning("ask()")),
        HELPER,
        files={"helper.py": "def ask():\n    return ''\ndef grade():\n    return 'one'"},
    ),
    rescores(
        "scorer_configuration",
        scored("self.word")
        .replace(
            "def judge(ctx):",
            "class Judge:\n  def __init__(self, word):\n    self.word = word\n"
            "  def evaluate(self, ctx):",
        )
        .replace("[judge,", "[Judge('one'),"),
        CODE,
    ),
    rescores("rubric_file", scored(READ), PROMPT, files=ONE, reason="rubric_file/p.md changed"),
    rescores(
        "rubric_behind_the_functions_cache",
        scored("load('p.md')", CACHED, returning("load('q.md')")),
        PROMPT,
        files=ONE | {"q.md": "q"},
    ),
    rescores(
        "expected_value",
        scored("ctx.expected_output")
        + "CASES = [{'inputs': 'p', 'expected': 'one'}, {'inputs': 'q', 'expected': 'q'}]",
        CODE,
        scores="!.",
        reason="expected values or metadata changed",
    ),
]

_CLIENT = """import os
from openai import OpenAI
client = OpenAI(api_key=os.environ['ACME_API_KEY'], base_url='http://127.0.0.1:9/one',
                default_headers={'X-Api-Key': os.environ['ACME_API_KEY']})"""
_AGENT = """import os
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
class Reply(BaseModel):
    'Reply doc.'
    text: str
agent = Agent(TestModel(), instructions='Be brief.', output_type=Reply,
              model_settings={'temperature': 0, 'extra_headers': {'Authorization': os.environ['ACME_API_KEY']}})
@agent.tool_plain
def look_up(city: str) -> str:
    'Tool doc.'
    return 'sunny'
@agent.instructions
def today():
    return 'Monday'
async def answer(x):
    CALL()
    return (await agent.run(x)).output.text
"""
_JUDGE = """from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_evals.evaluators import LLMJudge
from pydantic_evals.evaluators.llm_as_a_judge import set_default_judge_model
def grade(messages, info):
    SCORE()
    verdict = {'reason': 'fine', 'pass': True, 'score': 1}
    return ModelResponse(parts=[ToolCallPart(info.output_tools[0].name, verdict)])
model = FunctionModel(grade, model_name='small')
""" + returning("x")
_OWN_MODEL = _JUDGE + "OPTIONS = dict(evaluators=[LLMJudge('Is polite.', model=model)])"

WITH_MODEL_LIBRARIES = [
    free("client_with_a_rotated_key", returning("client.base_url.path", _CLIENT)),
    reruns("client_address", returning("client.base_url.path", _CLIENT), CODE),
    reruns(
        "mock_on_a_clients_method",
        returning(
            "client.chat.completions.create()",
            f"{_CLIENT.replace('one', 'v1')}\nclient.chat.completions.create = lambda: 'one'",
        ),
        CODE,
    ),
    free("agent_with_a_rotated_key", _AGENT),
    reruns("agent_tool", _AGENT, ("eval.py", "sunny", "rainy"), reason="look_up changed"),
    reruns("agent_tool_description", _AGENT, ("eval.py", "Tool doc", "Other doc")),
    reruns("agent_instructions", _AGENT, ("eval.py", "brief", "kind")),
    reruns("agent_instruction_function", _AGENT, ("eval.py", "Monday", "Friday")),
    reruns("agent_temperature", _AGENT, ("eval.py", "'temperature': 0", "'temperature': 1")),
    reruns("agent_output_type", _AGENT, ("eval.py", "Reply doc", "Other doc")),
    free("judge_left_alone", _OWN_MODEL),
    rescores("judge_rubric", _OWN_MODEL, ("eval.py", "polite", "brief"), reason="LLMJudge changed"),
    rescores("judge_model", _OWN_MODEL, ("eval.py", "small", "large")),
    rescores(
        "default_judge_model",
        _JUDGE
        + "set_default_judge_model(model)\nOPTIONS = dict(evaluators=[LLMJudge('Is polite.')])",
        ("eval.py", "small", "large"),
    ),
]

SCENARIOS = [*RERUNS, *FREE, *RESCORES, *WITH_MODEL_LIBRARIES]
