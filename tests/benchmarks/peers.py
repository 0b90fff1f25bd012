"""oryx's overhead beside its peers', as whole processes.

The workload is two arms of a classifier that takes a pydantic model and no time, with an
exact-match scorer, so all that is timed is each tool's own work. Each peer is installed by name
into an environment of its own. A figure is the fastest of `--runs` runs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
WORKLOADS = Path(__file__).with_name("workloads")
BIN = Path(sys.executable).parent
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | {
    "DO_NOT_TRACK": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}


class Tool(NamedTuple):
    name: str
    script: str
    package: str | None = None
    most_calls: int = 10**9
    """Beyond this it needs minutes."""
    caches: bool = True


TOOLS = [
    Tool("oryx", "with_oryx.py"),
    Tool("oryx, EqualsExpected", "with_oryx_and_pydantic_evals.py"),
    Tool("pydantic-evals", "with_pydantic_evals.py", "pydantic-evals", caches=False),
    Tool("oloproof", "with_oloproof.py", "oloproof", 20_000),
    Tool("Inspect", "with_inspect.py", "inspect-ai", 200),
]


class Measured(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    printed: str


def python_with(package):
    """The Python of a peer's own environment, or for None, this one."""
    if package is None:
        return sys.executable
    home = ROOT / ".bench" / package
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        install = [home / "bin/pip", "install", "--quiet", package, "openai"]
        subprocess.run(install, check=True, env=ENV)
        (home / "ready").touch()
    return home / "bin/python"


def command_of(tool):
    if tool.package is None:
        return [BIN / "oryx", "sweep", tool.script]
    return [python_with(tool.package), tool.script]


def compile_bytecode():
    packages = [ROOT / "oryxeval", ROOT / "oryxstore"]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *packages], check=True)


def measure(command, folder, **variables):
    with tempfile.TemporaryFile("w+") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=ENV | variables, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        printed = output.read(1 << 20)
    if status:
        sys.exit(f"{command} failed:\n{printed[-2000:]}")
    return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed)


def lay_out(folder, cases):
    shutil.copytree(WORKLOADS, folder, dirs_exist_ok=True)
    topics = ("a refund", "my password", "the delivery", "money back")
    with open(Path(folder, "cases.jsonl"), "w") as file:
        for n in range(cases):
            question = f"Ticket {n}: can you help with {topics[n % 4]}?"
            label = "refund" if n % 4 in (0, 3) else "other"
            row = {"id": f"c{n}", "input": {"question": question}, "expected": {"label": label}}
            print(json.dumps(row), file=file)


def time_tool(tool, calls, runs):
    command, samples = command_of(tool), []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            lay_out(folder, calls // 2)
            cold = measure(command, folder)
            stored = sum(path.stat().st_size for path in Path(folder).glob(".*/**/*"))
            again = measure(command, folder) if tool.caches else cold
            times = cold.seconds, cold.cpu, again.seconds, again.cpu
            samples.append((*times, cold.megabytes, stored / 1e6))
    return [min(column) for column in zip(*samples, strict=True)]


def compare(sizes, runs):
    print("| calls | tool | cold s | CPU s | re-run s | CPU s | peak MB | store MB |")
    print("|--:|---|--:|--:|--:|--:|--:|--:|")
    for calls in sizes:
        for tool in TOOLS:
            if calls <= tool.most_calls:
                *times, memory, stored = time_tool(tool, calls, runs if calls < 10**5 else 1)
                figures = [*(f"{each:.2f}" for each in times), f"{memory:.0f}", f"{stored:.1f}"]
                print(f"| {calls:,} | {tool.name} | {' | '.join(figures)} |", flush=True)


def start_up_and_scheduling():
    with tempfile.TemporaryDirectory() as folder:
        lay_out(folder, 1000)
        ours, clicks = (
            min(measure(command, folder).seconds for _ in range(15))
            for command in ([BIN / "oryx", "--help"], [sys.executable, "-c", "import click"])
        )
        print(f"\noryx --help: {ours:.3f} s, {ours / clicks:.2f} times `import click`")
        print(measure([sys.executable, "slow_calls.py"], folder).printed.splitlines()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[200, 20_000, 200_000])
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    compile_bytecode()
    compare(arguments.calls, arguments.runs)
    start_up_and_scheduling()
