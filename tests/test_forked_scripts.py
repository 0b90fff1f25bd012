"""A script that the suite forks must not be able to hide what a new interpreter would show."""

import pytest

PROBE = """
    import atexit, os, sys, threading
    def loaded():
        return sorted({"httpx2", "numpy", "openai", "oryxeval", "pandas"} & set(sys.modules))
    print(__name__, __file__, sys.argv, sys.path, os.getcwd(), os.getenv("WORD"), input(), loaded())
    import openai, yaml
    print(loaded(), type(openai.__loader__), yaml.OURS)
    atexit.register(print, "at exit", file=sys.stderr)
    threading.Thread(target=lambda: threading.main_thread().join() or print("waited")).start()
"""
ENDS = {"": 0, "sys.exit(5)": 5, "sys.exit('no')": 1, "os.kill(os.getpid(), 9)": -9}


@pytest.mark.parametrize(("end", "code"), ENDS.items())
def test_a_fork_behaves_as_a_new_interpreter(folder, end, code):
    folder.write("evals/probe.py", f"{PROBE}    {end}")
    folder.write("evals/yaml.py", "OURS = True")
    seen = []
    for folder.fresh in (False, True):
        done = folder.python("evals/probe.py", "-x", env={"WORD": "one"}, input="y\n", code=code)
        seen.append((done.stdout, done.stderr))
    assert seen[0] == seen[1]


def test_a_rerun_has_other_hashes_and_random_numbers(folder):
    folder.write("probe.py", "import numpy; print(hash('a'), numpy.random.rand())")
    hashes, numbers = zip(*(folder.python("probe.py").stdout.split() for _ in "123"), strict=True)
    assert hashes[0] != hashes[1] != hashes[2]
    assert len(set(numbers)) == 3


def test_an_uncaught_error_fails_a_fork(folder):
    folder.write("probe.py", "{}['key']")
    assert folder.python("probe.py", code=1).stderr.endswith("KeyError: 'key'\n")
