"""The gates of one or more runs, as one answer."""

import json
from collections.abc import Mapping

from oryxeval.render.junit import gate_junit
from oryxeval.render.markdown import gate_markdown
from oryxeval.render.text import gate_text
from oryxeval.verdict.gate import Gate, worst_exit


def gates_page(gates: Mapping[str, Gate], form: str) -> str:
    """`gates` are by run id."""
    if form == "junit":
        return gate_junit(*gates.values()).rstrip()
    if form == "markdown":
        return "\n\n".join(f"{gate_markdown(gate)}\nRun `{run[:8]}`" for run, gate in gates.items())
    if form == "text":
        return "\n\n".join(f"{gate_text(gate)}\n  run {run[:8]}" for run, gate in gates.items())
    code = worst_exit(gate.exit_code for gate in gates.values())
    page = {
        "exit_code": code,
        "passed": not code,
        "runs": [
            {"eval": gate.name, "run": run, "exit_code": gate.exit_code}
            for run, gate in gates.items()
        ],
        "decisions": [
            {"eval": gate.name, "run": run, **decision}
            for run, gate in gates.items()
            for decision in gate.to_dict()["decisions"]
        ],
    }
    return json.dumps(page, indent=2)
