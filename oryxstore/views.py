"""The SQL views: the tables as a person wants to read them.

`results` is built on the sheets, which hold all that a rate needs. Its other columns come from
joins that cost seconds on a long history, and DuckDB does not reliably drop a join that a query
never uses. So a join is left out until it is asked for: its columns raise `WANTED` when evaluated,
and the caller defines the views again with it.
"""

from collections.abc import Collection

from oryxstore.objects import Snapshot
from oryxstore.tables import CASES, LABELS, OUTPUTS, RUNS, SCORES, SHEETS, TABLES

WANTED = "oryx: the query needs a join with "

VIEWS = {
    "results": "one row per run, arm, case and repeat",
    "runs": "one row per run",
    "arms": "one row per run and arm",
    "cases": "one row per version of a case",
    "outputs": "one row per finished call, whether or not a run uses it",
    "scores": "one row per result that a scorer gave",
    "labels": "the standing judgement for each case, output and label name",
}

# DuckDB refuses JSON with a lone surrogate, so one is spelt out with its backslash.
_MACROS = r"""
    CREATE MACRO as_json(text) AS coalesce(try(json(text)), json(regexp_replace(
        text, '(\\ud[89ab]..\\ud[c-f]..|\\\\)|(\\)(ud[89a-f]..)', '\1\2\2\3', 'g')));
    CREATE MACRO as_text(text) AS as_json(text) ->> '$';
    CREATE MACRO as_id(id) AS printf('%016x', id);
"""

# For each table that `results` may join: how, and the columns that it brings.
JOINS = {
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


def definitions(now: Snapshot, joined: Collection[str]) -> str:
    """The statements that create every view."""
    runs, cases, outputs = now.scan(RUNS), now.scan(CASES), now.scan(OUTPUTS)
    return f"""{_MACROS}
    CREATE VIEW runs AS SELECT
        eval, id AS run, epoch_ms(created) AS created, commit, branch, dirty, file,
        list_transform(arms, lambda arm: arm.name) AS arms, as_json(axes) AS axes,
        as_json(scorers) AS scorers, as_json(spec) AS spec, as_json(verdict) AS verdict,
        as_json(notes) AS notes, author
    FROM {runs};

    CREATE VIEW arms AS SELECT
        eval, id AS run, epoch_ms(created) AS created, coalesce(a.ref, commit) AS commit,
        if(a.ref IS NULL, branch, NULL) AS branch, dirty AND a.ref IS NULL AS dirty, a.name AS arm,
        as_json(a.params) AS params, a.cell, a.scope, a.sheet, a.ref, as_json(a.parts) AS parts,
        as_json(a.sources) AS sources
    FROM (SELECT *, unnest(arms) AS a FROM {runs});

    CREATE VIEW cases AS SELECT
        as_id(id) AS case_id, name AS case_name, key AS case_key, as_json(inputs) AS inputs,
        as_text(expected) AS expected, as_json(metadata) AS metadata
    FROM {cases};

    CREATE VIEW outputs AS SELECT
        as_id(id) AS output_id, epoch_ms(created) AS created, as_text(value) AS output, error,
        duration, as_json(value) AS output_json, as_json(metrics) AS metrics,
        as_json(attributes) AS attributes, as_json(artifacts) AS artifacts,
        as_json(trace) AS trace, scope, key
    FROM {outputs};

    CREATE VIEW scores AS SELECT
        as_id(id) AS score_id, as_id(output) AS output_id, epoch_ms(created) AS created,
        label AS scorer, name, value ->> '$' AS value,
        CASE WHEN json_type(value) <> 'VARCHAR' THEN nullif(value::DOUBLE, 'NaN') END AS number,
        (as_json(reasons)::MAP(VARCHAR, VARCHAR))[name] AS reason, error, duration,
        as_json(metrics) AS metrics, scorer AS fingerprint
    FROM (
        SELECT *, unnest(names) AS name, unnest(list_resize("values", len(names))) AS value
        FROM (
            SELECT *, list_resize(json_keys(found), greatest(1, len(json_keys(found)))) AS names,
                found -> '$.*' AS "values"
            FROM (SELECT *, as_json(coalesce(results, '{{}}')) AS found FROM {now.scan(SCORES)})));

    CREATE VIEW labels AS SELECT
        case_name, "case" AS case_key, output AS output_digest, name, as_text(value) AS value,
        epoch_ms(created) AS created, author
    FROM (
        FROM {now.scan(LABELS)}
        QUALIFY row_number() OVER (
            PARTITION BY "case", output, name, author ORDER BY created DESC) = 1)
    LEFT JOIN (SELECT key AS "case", min(name) AS case_name FROM {cases} GROUP BY key)
        USING ("case");

    CREATE VIEW results AS {_results(now, joined)}"""


def _results(now: Snapshot, joined: Collection[str]) -> str:
    column, stand_ins, joins = {}, "", ""
    for table, (on, columns) in JOINS.items():
        for name, (value, kind) in columns.items():
            column[name] = f"{value} AS {name}" if table in joined else f"a.{name}"
            # Above the join, a call to error() would keep DuckDB from aggregating before it.
            stand_ins += "" if table in joined else f", error('{WANTED}{table}')::{kind} AS {name}"
        joins += f" LEFT JOIN {now.scan(TABLES[table])} {on}" if table in joined else ""
    return f"""SELECT
        a.eval, a.run, a.created, a.commit, a.branch, a.dirty, a.arm, {column.pop("case_name")},
        s.rep, {column.pop("output")}, s.error, s.numbers AS scores, {", ".join(column.values())},
        a.params, a.cell, as_id(s."case") AS case_id, as_id(s.output) AS output_id,
        list_transform(s.scores, lambda id: as_id(id)) AS score_ids
    FROM {now.scan(SHEETS)} s JOIN (SELECT * {stand_ins} FROM arms) a USING (sheet) {joins}"""
