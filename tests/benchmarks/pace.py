"""How near each tool gets to what a provider allows, with its default settings.

The provider runs in a process of its own, on loopback. Every tool asks it through OpenAI's client.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from peers import WORKLOADS, compile_bytecode, measure, python_with


class Setting(NamedTuple):
    cases: int
    seconds: float
    rate: float = 1e9
    at_once: int = 10**9

    def ideal(self, cases):
        """No client can finish sooner, but by the second's allowance that it starts with."""
        return cases / min(self.rate, self.at_once / self.seconds)


SETTINGS = {
    "limited": Setting(3000, seconds=1, rate=50),
    "roomy": Setting(3000, seconds=2, rate=300),
    "serial": Setting(200, seconds=0.1, at_once=1),
}
# The package to install, if it is a peer, and the script with its first arguments.
TOOLS = {
    "oryx-async": (None, "ask_with_oryx.py async"),
    "oryx-plain": (None, "ask_with_oryx.py plain"),
    "inspect": ("inspect-ai", "ask_with_inspect.py"),
    "pydantic-evals": ("pydantic-evals", "ask_with_pydantic_evals.py"),
}


@contextmanager
def provider(setting):
    flags = f"--seconds {setting.seconds} --rate {setting.rate} --at-once {setting.at_once}"
    command = [sys.executable, Path(__file__).with_name("limited_provider.py"), *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def figures(setting, tool, cases):
    package, words = TOOLS[tool]
    script, *words = words.split()
    command = [python_with(package), script, *words, str(cases)]
    with provider(setting) as url, tempfile.TemporaryDirectory() as folder:
        Path(folder, script).write_bytes((WORKLOADS / script).read_bytes())
        run = measure(command, folder, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="benchmark")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            seen = json.load(reply)
    answered = int(re.findall(r"answered (\d+)", run.printed)[-1])
    return [
        f"{run.seconds:.1f}",
        f"{run.cpu:.1f}",
        f"{setting.ideal(answered) / seen['seconds']:.0%}",
        f"{seen['refused'] / seen['requests']:.1%}",
        f"{seen['most_held']:,}",
        f"{cases - answered:,}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--providers", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--scale", type=float, default=1, help="a multiple of the usual cases")
    arguments = parser.parse_args()
    compile_bytecode()
    print("| provider | cases | tool | s | CPU s | of the limit | refused | most held | lost |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.providers:
        cases = round(SETTINGS[name].cases * arguments.scale)
        for tool in arguments.tools:
            cells = [name, f"{cases:,}", tool, *figures(SETTINGS[name], tool, cases)]
            print(f"| {' | '.join(cells)} |", flush=True)
