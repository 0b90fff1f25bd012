"""The SQL views: the tables as a person wants to read them.

A view has every column of its table, converted by its kind, but for those that it hides.

Some columns are slow: they come from a join that costs seconds on a long history, or from Python.
DuckDB does not reliably drop a join that a query never uses, so each is left out until it is asked
for. If a query reaches one without naming it, as `*` does, the column raises `WANTED`, and the
caller defines the views again with it.
"""

from collections.abc import Callable, Collection

from oryxstore.tables import (
    CASES,
    LABELS,
    OUTPUTS,
    REQUESTS,
    RUNS,
    SCORES,
    SHEETS,
    TABLES,
    StoreTable,
)

WANTED = "oryx: the query needs "
COMMITS = "commits"
"""Needs a table `matches` of `run`, `arm` and `commits`, with a null arm for a run as a whole."""
BODIES = "bodies"
"""Needs a function `whole_body(call, id)`, for a request that is stored in pieces."""

VIEWS = {
    "results": "one row per run, arm, case and repeat",
    "runs": "one row per run",
    "arms": "one row per run and arm",
    "cases": "one row per version of a case",
    "outputs": "one row per finished call, whether or not a run uses it",
    "scores": "one row per result that a scorer gave",
    "requests": "one row per request that was sent to a model; a replay adds none",
    "labels": "each author's standing judgement for a case, output and label name",
}

# DuckDB refuses JSON with a lone surrogate, so one is spelt out with its backslash. What is still
# not JSON is given as a string.
_MACROS = r"""
    CREATE MACRO mended(text) AS regexp_replace(
        text, '(\\ud[89ab]..\\ud[c-f]..|\\\\)|(\\)(ud[89a-f]..)', '\1\2\2\3', 'g');
    CREATE MACRO as_json(text) AS coalesce(try(json(text)), try(json(mended(text))), to_json(text));
    CREATE MACRO as_text(text) AS coalesce(
        try(text ->> '$'), try(mended(text) ->> '$'), nullif(text, 'null'));
    CREATE MACRO as_id(id) AS printf('%016x', id);
"""
_SHOWN_AS = {
    "id": "as_id({})",
    "ids": "list_transform({}, lambda id: as_id(id))",
    "time": "epoch_ms({})",
    "json": "as_json({})",
    "data": "as_json({})",
}

# For each table that `results` may join: how, and the columns that it brings.
_JOINS = {
    CASES.name: (
        'c ON c.id = s."case"',
        {
            "case_name": ("c.name", "VARCHAR"),
            "case_key": ("c.key", "VARCHAR"),
            "inputs": ("as_json(c.inputs)", "JSON"),
            "expected": ("as_text(c.expected)", "VARCHAR"),
            "metadata": ("as_json(c.metadata)", "JSON"),
        },
    ),
    OUTPUTS.name: (
        "o ON o.id = s.output",
        {
            "output": ("as_text(o.value)", "VARCHAR"),
            "output_json": ("as_json(o.value)", "JSON"),
            "duration": ("o.duration", "DOUBLE"),
            "metrics": ("as_json(o.metrics)", "JSON"),
            "attributes": ("as_json(o.attributes)", "JSON"),
        },
    ),
}
SLOW = {
    **{table: set(columns) for table, (_, columns) in _JOINS.items()},
    COMMITS: {"commit", "commits"},
    BODIES: {"request"},
}
"""Each slow part, and the columns that need it."""

Scan = Callable[[StoreTable], str]


def definitions(scan: Scan, wanted: Collection[str]) -> str:
    """The statements that create every view, with those of the `SLOW` parts that are wanted."""
    queries = {
        "runs": _runs(scan, COMMITS in wanted),
        "arms": _arms(scan, COMMITS in wanted),
        "cases": _cases(scan),
        "outputs": _outputs(scan),
        "scores": _scores(scan),
        "requests": _requests(scan, BODIES in wanted),
        "labels": _labels(scan),
        "results": _results(scan, wanted),
    }
    return _MACROS + "".join(f"CREATE VIEW {name} AS {query};" for name, query in queries.items())


def _columns(table: StoreTable, first: str, hidden: str = "", **computed: str) -> str:
    """A view's columns: those in `first`, then the rest of the table's.

    `first` has words such as `eval`, `run=id` for a new name, or a name that is `computed`.
    """
    named = {word.partition("=")[0]: word.rpartition("=")[2] for word in first.split()}
    taken = {*named, *named.values(), *hidden.split()}
    named |= {name: name for name in table.columns if name not in taken}

    def shown(column: str) -> str:
        return _SHOWN_AS.get(table.columns[column].kind, "{}").format(f't."{column}"')

    return ", ".join(f'{computed.get(name) or shown(of)} AS "{name}"' for name, of in named.items())


def _stand_in(part: str, name: str, kind: str) -> str:
    return f"error('{WANTED}{part}')::{kind} AS {name}"


def _with_commits(rows: str, arm: str, matched: bool) -> str:
    if not matched:
        return f"(SELECT *, {_stand_in(COMMITS, 'commits', 'VARCHAR[]')} FROM {rows})"
    return f"""(SELECT r.*, coalesce(m.commits, []) AS commits FROM {rows} r
        LEFT JOIN matches m ON m.run = r.id AND m.arm IS NOT DISTINCT FROM {arm})"""


def _runs(scan: Scan, matched: bool) -> str:
    columns = _columns(
        RUNS,
        "eval run=id created commit commits head=commit branch dirty file arms",
        commit="t.commits[1]",
        commits="t.commits",
        arms="list_transform(t.arms, lambda arm: arm.name)",
    )
    return f"SELECT {columns} FROM {_with_commits(scan(RUNS), 'NULL', matched)} t"


def _arms(scan: Scan, matched: bool) -> str:
    arms = f"(SELECT *, unnest(arms) AS a FROM {scan(RUNS)})"
    return f"""SELECT
        eval, id AS run, epoch_ms(created) AS created, commits[1] AS commit, commits,
        t.commit AS head, if(a.ref IS NULL, branch, NULL) AS branch,
        dirty AND a.ref IS NULL AS dirty, a.name AS arm, as_json(a.params) AS params, a.cell,
        a.scope, a.sheet, a.ref, as_json(a.parts) AS parts, as_json(a.sources) AS sources,
        imported
    FROM {_with_commits(arms, "r.a.name", matched)} t"""


def _cases(scan: Scan) -> str:
    first = "case_id=id case_name=name case_key=key inputs expected"
    columns = _columns(CASES, first, hidden="truth", expected="as_text(t.expected)")
    return f"SELECT {columns} FROM {scan(CASES)} t"


def _outputs(scan: Scan) -> str:
    columns = _columns(
        OUTPUTS,
        "output_id=id created output error duration output_json=value metrics attributes"
        " artifacts trace scope key request_ids=requests",
        hidden="reads shape named voids",
        output="as_text(t.value)",
    )
    return f"SELECT {columns} FROM {scan(OUTPUTS)} t"


def _scores(scan: Scan) -> str:
    columns = _columns(
        SCORES,
        "score_id=id output_id=output created scorer=label name value number reason error duration"
        " metrics fingerprint=scorer request_ids=requests",
        hidden="scope key reads results reasons named",
        name="t.name",
        value="t.value ->> '$'",
        number="CASE WHEN json_type(t.value) <> 'VARCHAR' THEN nullif(t.value::DOUBLE, 'NaN') END",
        reason="try_cast(as_json(t.reasons) AS MAP(VARCHAR, VARCHAR))[t.name]",
    )
    return f"""SELECT {columns} FROM (
        SELECT *, unnest(names) AS name, unnest(list_resize("values", len(names))) AS value
        FROM (
            SELECT *, list_resize(json_keys(found), greatest(1, len(json_keys(found)))) AS names,
                found -> '$.*' AS "values"
            FROM (SELECT *, as_json(coalesce(results, '{{}}')) AS found FROM {scan(SCORES)}))) t"""


def _requests(scan: Scan, whole: bool) -> str:
    columns = _columns(
        REQUESTS,
        "request_id=id created eval arm case_name rep sender model version duration input_tokens"
        " output_tokens cached_tokens reasoning_tokens cost request reply status error"
        " case_key=case call_id=call",
        hidden="key undated body base pieces",
        request="coalesce(t.body, whole_body(t.call, t.id))" if whole else "t.request",
    )
    stand_in = "" if whole else f", {_stand_in(BODIES, 'request', 'VARCHAR')}"
    return f"SELECT {columns} FROM (SELECT * {stand_in} FROM {scan(REQUESTS)}) t"


def _labels(scan: Scan) -> str:
    columns = _columns(
        LABELS,
        "case_name case_key=case output_digest=output name value",
        case_name="c.name",
        value="as_text(t.value)",
    )
    return f"""SELECT {columns} FROM (
        FROM {scan(LABELS)} QUALIFY row_number() OVER (
            PARTITION BY "case", output, name, author ORDER BY created DESC) = 1
        -- A label with no author stands only until anyone gives another.
        AND (author IS NOT NULL OR created = max(created) OVER (PARTITION BY "case", output, name))
    ) t
    LEFT JOIN (SELECT key, min(name) AS name FROM {scan(CASES)} GROUP BY key) c
        ON c.key = t."case" """


def _results(scan: Scan, wanted: Collection[str]) -> str:
    column, stand_ins, joins = {}, "", ""
    for table, (on, columns) in _JOINS.items():
        for name, (value, kind) in columns.items():
            column[name] = f"{value} AS {name}" if table in wanted else f"a.{name}"
            # Above the join, a call to error() would keep DuckDB from aggregating before it.
            stand_ins += "" if table in wanted else f", {_stand_in(table, name, kind)}"
        joins += f" LEFT JOIN {scan(TABLES[table])} {on}" if table in wanted else ""
    return f"""SELECT
        a.eval, a.run, a.created, a.commit, a.commits, a.head, a.branch, a.dirty, a.arm,
        {column.pop("case_name")}, s.rep, {column.pop("output")}, s.error, s.numbers AS scores,
        {", ".join(column.values())}, a.params, a.cell, as_id(s."case") AS case_id,
        as_id(s.output) AS output_id, list_transform(s.scores, lambda id: as_id(id)) AS score_ids,
        a.imported
    FROM {scan(SHEETS)} s JOIN (SELECT * {stand_ins} FROM arms) a USING (sheet) {joins}"""
