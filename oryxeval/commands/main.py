"""The `oryx` command. Subcommands load on demand and import the library only when they run."""

from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from oryxeval.commands.exits import clean_exit
from oryxeval.engine.events import listen
from oryxeval.render.console import Console
from oryxstore.bulk import in_bulk

# Each command, in the order that the help lists them, and the module that defines it.
COMMANDS = {
    "init": "init",
    "plan": "plan",
    "cases": "cases",
    "sweep": "sweep",
    "status": "sweep",
    "runs": "runs",
    "show": "runs",
    "view": "view",
    "query": "query",
    "diff": "history",
    "log": "history",
    "bisect": "history",
    "gate": "gate",
    "label": "label",
    "import": "importing",
    "push": "store",
    "pull": "store",
    "verify": "store",
    "gc": "store",
}


class Oryx(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"oryxeval.commands.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name + "_" * iskeyword(cmd_name))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        listen(Console())
        with clean_exit(), in_bulk():
            return super().invoke(ctx)


@click.group("oryx", cls=Oryx, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="oryxeval")
def main() -> None:
    """I changed a prompt: is it better?"""
