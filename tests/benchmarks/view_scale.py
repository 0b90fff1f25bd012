"""How `oryx view` and its page grow with the cases: `python tests/benchmarks/view_scale.py`."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.view_projects import chromium

ORYX = str(Path(sys.executable).with_name("oryx"))
EVAL = """
import oryxeval as ev

async def reply(n, style):
    words = " ".join(f"word{{(n + at) % 997}}" for at in range(50))
    return dict(right=(n + len(style)) % 5 > 0, reply=f"{{style}}: {{words}}")

cases = [dict(inputs=n, topic=f"topic {{n % 7}}") for n in range({cases})]
ev.sweep(reply, cases=cases, style=["terse", "detailed"], metric="right", slices=["topic"])
"""
LOADED = "performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd"
SEARCH = """text => {
    const box = document.querySelector("[name=search]"), start = performance.now();
    box.value = text;
    box.dispatchEvent(new Event("input", {bubbles: true}));
    document.body.offsetHeight;
    return performance.now() - start;
}"""


def cpu_of(folder, *args):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([ORYX, *args], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    print("2 arms, 400 characters an output")
    print("cases   write (CPU s)   file (MB)   load (ms)   slowest keystroke (ms)")
    with chromium() as browser:
        for cases in (1_000, 10_000):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "scale.py").write_text(EVAL.format(cases=cases))
                cpu_of(folder, "sweep", "scale.py")
                file = Path(folder, "page.html")
                written = cpu_of(folder, "view", "--no-open", "--output", file)
                page = browser.new_page()
                page.goto(file.as_uri())
                typed = max(page.evaluate(SEARCH, "word996 x"[:end]) for end in range(1, 10))
                size, loaded = file.stat().st_size / 1e6, page.evaluate(LOADED)
                print(f"{cases:>6,} {written:14.2f} {size:11.1f} {loaded:11.0f} {typed:24.0f}")


if __name__ == "__main__":
    main()
