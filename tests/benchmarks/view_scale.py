"""How `oryx view` and its page grow with the run: `python tests/benchmarks/view_scale.py`.

`--large` adds a run with 2.5 GB of outputs, and one of 250,000 calls.
"""

import os
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.view_projects import chromium

ORYX = str(Path(sys.executable).with_name("oryx"))
SIZES = [(1_000, 400), (10_000, 400), (12_500, 10_000)]
LARGE = [(12_500, 100_000), (125_000, 950)]
EVAL = """
import oryxeval as ev

WORDS = " ".join(f"word{{at * at % 997}}" for at in range({characters}))

async def reply(n, style):
    words = WORDS[n % 100 :][:{characters}]
    return dict(right=(n + len(style)) % 5 > 0, reply=f"{{style}} {{n}}: {{words}}")

cases = [dict(inputs=n, topic=f"topic {{n % 7}}") for n in range({cases})]
ev.sweep(reply, cases=cases, style=["terse", "detailed"], metric="right", slices=["topic"])
"""
SEARCH = """text => {
    const box = document.querySelector("[name=search]");
    box.value = text;
    box.dispatchEvent(new Event("input", {bubbles: true}));
    document.body.offsetHeight;
}"""


def cost_of(folder, *args):
    """CPU seconds and peak MB."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([ORYX, *args], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, args
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def in_browser(browser, file):
    """CPU milliseconds of the page's thread: to open it, and for the slowest key of a search."""
    page = browser.new_page()
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def so_far():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(1000 * each["value"] for each in metrics if each["name"] == "ThreadTime")

    page.goto(file.as_uri())
    times = [so_far()]
    for end in range(1, 10):
        page.evaluate(SEARCH, "word996 x"[:end])
        times.append(so_far())
    page.close()
    return times[0], max(later - earlier for earlier, later in pairwise(times))


def main():
    print("2 arms")
    print("  cases  outputs (MB)  write (CPU s)  memory (MB)  file (MB)  load (ms)  keystroke (ms)")
    with chromium() as browser:
        for cases, characters in SIZES + LARGE * ("--large" in sys.argv):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "scale.py").write_text(EVAL.format(cases=cases, characters=characters))
                cost_of(folder, "sweep", "scale.py")
                file = Path(folder, "page.html")
                seconds, memory = cost_of(folder, "view", "--no-open", "--output", file)
                size, (loaded, typed) = file.stat().st_size / 1e6, in_browser(browser, file)
                print(
                    f"{cases:>7,} {2 * cases * characters / 1e6:13,.0f} {seconds:14.2f} "
                    f"{memory:12.0f} {size:10.1f} {loaded:10.0f} {typed:15.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
