"""The manual's examples run, and its command reference matches the commands.

Each page runs in a fresh git repository that holds the router example. A block with a `title` is
written to that file, the Python blocks run as one script, and so does each `$ ` line of a console
block; `# exits N` gives its exit code.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from conftest import ORYX

from oryxeval.commands.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")


def runnable(page):
    return any(match[1] in ("python", "console") for match in BLOCK.finditer(page.read_text()))


def words_of(command):
    """A shell would start a new interpreter, so it gets only the commands that need one."""
    needs_shell = re.search(r"[$`\\]", command) or re.search(r"[|&;<>*]", QUOTED.sub("", command))
    if command.startswith("oryx ") and not needs_shell:
        return [ORYX, *shlex.split(command, comments=True)[1:]]
    return ["bash", "-c", command]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, repo, provider):
    shutil.copytree(ROOT / "docs/examples/router", repo.root, dirs_exist_ok=True)
    repo.write(".oryx/config.toml", 'evals = ["router.py"]\n')
    repo.write(".gitignore", "__pycache__/\n_page.py\n")
    repo.commit("Add the router")
    path = {"PATH": f"{Path(ORYX).parent}{os.pathsep}{os.environ['PATH']}", "BROWSER": "true"}
    path |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    script = []

    def run_python():
        if script:
            repo.python(repo.write("_page.py", "\n".join(script)), env=path)

    pending = False
    for language, title, body in BLOCK.findall(page.read_text()):
        if title:
            repo.write(title, body)
        elif language == "python":
            script.append(body)
            pending = True
        elif language == "console":
            if pending:
                run_python()
            pending = False
            for command, code in re.findall(r"^\$ (.*?)(?:\s+# exits (\d+).*)?$", body, re.M):
                repo.run(*words_of(command), code=int(code or 0), env=path)
    if pending:
        run_python()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def helps(command, context):
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            yield from helps(child, click.Context(child, context, name, terminal_width=96))


def test_the_command_reference_is_current():
    """After changing a command, run this with UPDATE_DOCS=1."""
    page = ROOT / "docs/cli.md"
    opening = page.read_text().split("## oryx\n")[0]
    top = click.Context(main, None, "oryx", terminal_width=96, **main.context_settings)
    current = opening + "\n".join(helps(main, top))
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(current)
    assert page.read_text() == current
