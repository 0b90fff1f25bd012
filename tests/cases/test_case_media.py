"""Images, audio and PDFs in cases."""

import os
from base64 import b64encode

import pytest
from pydantic import BaseModel
from pydantic_ai import BinaryContent
from pydantic_evals import Case

import oryxeval as ev
from oryxstore.errors import InputError
from oryxstore.media import images_of
from oryxstore.project import Project
from oryxstore.store import Store

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


class Photo(BaseModel):
    question: str
    image: BinaryContent


@pytest.mark.parametrize(
    ("name", "kind"),
    [("dot.PNG", "image/png"), ("call.mp3", "audio/mpeg"), ("my bill.pdf", "application/pdf")],
)
def test_a_reference_gives_binary_content(tmp_path, name, kind):
    (tmp_path / name).write_bytes(PNG)
    (path := tmp_path / "cases.csv").write_text(f"question,image,original\nWhat?,@{name},@{name}")
    content = BinaryContent(PNG, media_type=kind)
    (case,) = ev.load_cases(path, inputs=Photo)
    assert case.inputs == Photo(question="What?", image=content)
    assert case.metadata == {"original": content}
    assert ev.load_cases(path, inputs="question", expected="image")[0].expected_output == content


def test_another_binary_file_is_refused(tmp_path):
    (tmp_path / "dot.bin").write_bytes(PNG)
    (path := tmp_path / "cases.csv").write_text("input\n@dot.bin")
    with pytest.raises(InputError, match=r"row 2, column 'input'.*dot\.bin.* not utf-8 text"):
        ev.load_cases(path)


def size(inputs):
    with open(os.environ["CALLS"], "ab") as log:
        log.write(b".")
    return len(inputs["image"].data)


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALLS", str(log := tmp_path / "calls.log"))
    return lambda: log.stat().st_size


def test_a_file_is_keyed_by_its_content_and_stored_once(tmp_path, scratch_store, calls):
    noise = os.urandom(200_000)
    for name, content in {"a.png": noise, "copy.png": noise, "b.png": PNG, "c.pdf": PNG}.items():
        (tmp_path / name).write_bytes(content)

    def sweep(shared):
        files = [shared] * 20 + ["b.png", "c.pdf"]
        rows = [{"name": f"c{n}", "n": n, "image": f"@{file}"} for n, file in enumerate(files)]
        return list(ev.sweep(size, cases=rows).df["output"])

    assert sweep("a.png") == sweep("copy.png") == [200_000] * 20 + [len(PNG)] * 2
    assert calls() == 22
    (tmp_path / "b.png").write_bytes(PNG + b"edited")
    assert sweep("a.png")[20] == len(PNG) + 6
    assert calls() == 23
    assert sum(file.stat().st_size for file in scratch_store.rglob("*.parquet")) < 350_000

    store = Store(Project.find(tmp_path))
    cases = [row.case for row in store.rows(store.latest().arms[0].sheet)]
    assert b64encode(noise[:30]).decode() not in cases[0].inputs
    images = images_of(cases, store.media)
    assert [[image.data for image in images.get(case.key, ())] for case in cases[19:]] == [
        [noise],
        [PNG + b"edited"],
        [],
    ]


def test_settings_that_reach_the_model_are_in_the_key(calls):
    def sweep(**settings):
        image = BinaryContent(PNG, media_type="image/png", **settings)
        ev.sweep(size, cases=[Case(inputs={"image": image})])
        return calls()

    low = {"vendor_metadata": {"detail": "low"}}
    assert [sweep(), sweep(), sweep(**low), sweep(identifier="scan")] == [1, 1, 2, 3]
