"""A small project with a history. Its prompt holds a number, and cases below it are answered."""

import json

from conftest import Workspace

MODEL = """
    import os
    from pathlib import Path

    PROMPTS = Path(__file__).parents[{depth}] / "prompts"


    def answer(number, prompt="system"):
        with open(os.environ["CALL_LOG"], "a") as log:
            log.write(".")
        skill = int((PROMPTS / f"{{prompt}}.md").read_text().split()[0])
        return "right" if int(number) < skill else "wrong"
"""
EVAL = """
    import sys
    from pathlib import Path

    import oryxeval as ev

    HERE = Path(__file__).parent
    sys.path.append(str(HERE.parent))
    from app.model import answer


    def correct(ctx):
        return ctx.output == ctx.expected_output


    ev.sweep(
        answer,
        name="quiz",
        cases=ev.load_cases(HERE / "cases.csv", inputs="number"),
        evaluators=[correct],
        metric=ev.Metric("accuracy", "correct"),
    )
"""
CASES = 40


class Quiz(Workspace):
    def __init__(self, root, *init, package="app"):
        super().__init__(root / "project")
        self.log = root / "calls"
        self.env["CALL_LOG"] = str(self.log)
        self.git("init", "-q", "-b", "main", *init)
        self.write(".gitignore", "__pycache__/\n*.local\n")
        self.write(".oryx/config.toml", 'evals = ["evals/quiz.py"]')
        self.write(f"{package}/__init__.py", "")
        self.write(f"{package}/model.py", MODEL.format(depth=package.count("/") + 1))
        self.write("evals/quiz.py", EVAL)
        rows = "".join(f"q{number},{number},right\n" for number in range(CASES))
        self.write("evals/cases.csv", "name,number,expected\n" + rows)
        self.skill(36)

    def skill(self, skill, prompt="system", words=""):
        self.write(f"prompts/{prompt}.md", f"{skill} {words}\nBe brief.\n")

    def option(self, text):
        """Add arguments to the sweep."""
        self.edit("evals/quiz.py", 'name="quiz",', f'name="quiz", {text},')

    def calls(self):
        """The calls made since this was last asked."""
        made = len(self.log.read_text()) if self.log.exists() else 0
        self.log.write_text("")
        return made

    def data(self, *args, **options):
        return json.loads(self.oryx(*args, "--format", "json", **options).stdout)

    def measured_commit(self, message="change"):
        self.oryx("sweep")
        return self.commit(message)

    def against(self, *refs, **options):
        """Each arm's passes, from `oryx sweep --against`."""
        flags = [word for ref in refs for word in ("--against", ref)]
        (verdict,) = self.data("sweep", *flags, **options)
        return passes(verdict["primary"])


def passes(reading):
    return {arm["arm"]: arm["passes"] for arm in reading["arms"]}
