"""The router example against a real language model, served on loopback.

`make test-live` sets up the server's environment and runs this. The file is not named `test_*`, so
the ordinary suite leaves it out. The model is too small to route well: what is checked is that
every call is made once, measured and compared.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from conftest import ORYX

ROOT = Path(__file__).parents[2]
SERVER = ROOT / ".bench/live/bin"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASES, REPEATS = 10, 2


@pytest.fixture
def base_url(tmp_path):
    env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    files = [word for kind in ("json", "safetensors", "txt") for word in ("--include", f"*.{kind}")]
    subprocess.run([SERVER / "hf", "download", "--quiet", MODEL, *files], env=env, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["nice", SERVER / "transformers", "serve", MODEL, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    env |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    log = tmp_path / "server.log"
    with log.open("w") as out, subprocess.Popen(command, env=env, stdout=out, stderr=out) as server:
        try:
            while not listens(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def shown(repo, *words):
    """Run oryx with no time limit, since the model sets the pace, and show what it prints."""
    print(f"\n$ oryx {' '.join(words)}", flush=True)
    text = subprocess.check_output(
        [ORYX, *words], cwd=repo.root, env=repo.env, stderr=subprocess.STDOUT, text=True
    )
    print(text, flush=True)
    return text


def test_a_prompt_edit_is_measured_and_compared(repo, base_url, tmp_path):
    def served():
        return (tmp_path / "server.log").read_text().count('chat/completions HTTP/1.1" 200')

    shutil.copytree(ROOT / "docs/examples/router", repo.root, dirs_exist_ok=True)
    lines = (repo.root / "cases.csv").read_text().splitlines(keepends=True)
    repo.write("cases.csv", "".join(lines[: CASES + 1]))
    repo.edit("router.py", '    name="router",\n', f'    name="router",\n    repeats={REPEATS},\n')
    repo.write(".gitignore", "__pycache__/\n")
    repo.commit("Add the router")
    repo.env |= {
        "ROUTER_MODEL": f"openai-chat:{MODEL}",
        "OPENAI_BASE_URL": base_url,
        "OPENAI_API_KEY": "unused",
    }
    sweep, each_arm = ("sweep", "router.py"), CASES * REPEATS

    shown(repo, *sweep)
    (verdict,) = json.loads(repo.oryx(*sweep, "--format", "json").stdout)
    assert served() == 2 * each_arm
    assert repo.query("select count(*) as n from results where error is null") == [
        {"n": 2 * each_arm}
    ]
    read, written = verdict["usage"]["input_tokens"], verdict["usage"]["output_tokens"]
    assert 50 * each_arm < read["terse"] < read["detailed"]
    assert all(each_arm <= tokens <= 16 * each_arm for tokens in written.values())

    repo.edit("prompts/terse.md", "Answer with the queue's name alone.", "Reply with one word.")
    repo.commit("Ask for one word")
    assert f"{each_arm} new: prompts/terse.md changed" in shown(repo, *sweep)
    assert served() == 3 * each_arm

    assert "prompts/terse.md" in shown(repo, "diff", "HEAD~1", "HEAD")
    assert served() == 3 * each_arm

    repo.edit("router.py", "instructions", "system_prompt")
    assert f"replayed {2 * each_arm}" in shown(repo, *sweep)
    assert served() == 3 * each_arm
