"""`oryx init`."""

import os
from pathlib import Path

import click

from oryxeval.starter.scaffold import scaffold
from oryxstore.project import Project


def init(name: str) -> None:
    project = Project.find()
    written = {path.name: Path(os.path.relpath(path)) for path in scaffold(project, name)}
    listing = "\n".join(f"  {path}" for path in written.values())
    click.echo(
        f"Wrote\n{listing}\nand listed the eval in {os.path.relpath(project.config_path)}.\n\n"
        "Run `oryx sweep` for a first verdict from an offline stand-in. To make it yours:\n"
        f"  1. Settle the question, metric and guardrail in {written['plan.md']}\n"
        f"  2. Put your model in call_model, in {written['eval.py']}\n"
        f"  3. Replace the cases, then run `oryx cases check {written['cases.csv']}`"
    )
