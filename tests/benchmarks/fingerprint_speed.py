"""What keys and read tracking cost, in CPU time: `python tests/benchmarks/fingerprint_speed.py`."""

import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from oryxeval.identity import Fingerprinter, Tracker
from oryxstore.project import Project

MODULE = "WORD = 'word {n}'\n" + "".join(
    f"def helper_{i}(x):\n    return [WORD + y.strip() for y in x.split(',') if y]\n"
    for i in range(10)
)


def timed(label, work, per=1, unit=1e3):
    started = time.process_time()
    work()
    spent = (time.process_time() - started) * unit / per
    print(f"{label:<58}{spent:9.1f} {'ms' if unit == 1e3 else 'µs'}")


def write_eval(root, name, modules, reached, extra="0"):
    for n in range(modules):
        (root / f"{name}_{n}.py").write_text(MODULE.format(n=n))
    imports = "".join(f"import {name}_{n}\n" for n in range(modules))
    calls = ", ".join(f"{name}_{n}.helper_1(x)" for n in range(reached))
    body = f"EXTRA = {extra}\ndef answer(x, arm):\n    return EXTRA, {calls}\n"
    (root / f"{name}.py").write_text(imports + body)
    return import_module(name).answer


def main(root):
    sys.path.insert(0, str(root))
    project = Project(root, root / ".oryx")

    def keys(function, arms):
        fingerprinter = Fingerprinter(project)
        return [fingerprinter.of(function, {"arm": arm}) for arm in range(arms)]

    table = "[{'text': f'row {n}', 'label': n} for n in range(100_000)]"
    for label, arms, *shape in [
        ("3 modules, 2 arms", 2, "small", 3, 3),
        ("3 modules, 50 arms", 50, "arms", 3, 3),
        ("2,000 modules of which 20 are reached, 2 arms", 2, "wide", 2000, 20),
        ("2,000 modules, all reached, 2 arms", 2, "deep", 2000, 2000),
        ("a reached table of 100,000 rows, 2 arms", 2, "table", 1, 1, table),
    ]:
        function = write_eval(root, *shape)
        timed(label, lambda function=function, arms=arms: keys(function, arms))

    prompt = root / "prompt.md"
    prompt.write_text("Be brief.")
    time.sleep(0.1)
    timed("reading a file, untracked", lambda: [prompt.read_text() for _ in range(5000)], 5000, 1e6)
    with Tracker(project, lambda read: None) as tracker:
        reader = tracker.reader(keys(lambda x: x, 1)[0])

        def calls(work):
            for _ in range(5000):
                with reader.call():
                    work()

        timed("a tracked call that reads nothing", lambda: calls(int), 5000, 1e6)
        timed("a tracked call that reads a file", lambda: calls(prompt.read_text), 5000, 1e6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
