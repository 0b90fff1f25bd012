"""`oryx view`: the command, and its pages in a real browser."""

import json
import shutil
from contextlib import chdir

import pytest
from click.testing import CliRunner
from conftest import Workspace
from hypothesis import given
from hypothesis import strategies as st
from view_projects import MARKUP, ROUTER, SHAPES, chromium

from oryxeval.commands.main import main
from oryxeval.render.html.axes import gap_axis, value_axis


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    """Two measured commits, the second a regression; one never measured; then a measured edit."""
    project = Workspace(tmp_path_factory.mktemp("router"))
    shutil.copytree(ROUTER, project.root, dirs_exist_ok=True)
    project.git("init", "-q", "-b", "main")
    project.commit("Add the router")
    project.git("tag", "good")
    project.oryx("sweep", "router.py")
    project.edit("prompts/detailed.md", "- shipping:", "shipping:")
    project.oryx("sweep", "router.py")
    project.commit("Break the shipping line")
    project.git("tag", "bad")
    project.edit("prompts/terse.md", "bug, ", "")
    project.commit("Drop a word")
    project.git("checkout", "good", "--", "prompts")
    project.edit("cases.csv", "this month?,email,billing", "this month?,email,account")
    project.oryx("sweep", "router.py")
    return project


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Runs of many shapes, outside git, whose code is gone."""
    project = Workspace(tmp_path_factory.mktemp("shapes"))
    file = project.write("shapes.py", SHAPES)
    project.oryx("sweep", "shapes.py")
    file.unlink()
    return project


@pytest.fixture(scope="module")
def tab():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Open a page. It may raise nothing, log nothing and ask for no other file."""
    file, trouble = tmp_path / "page.html", []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: trouble.append(message.text),
        "request": lambda request: request.url == file.as_uri() or trouble.append(request.url),
    }

    def show(project, *args, width=1200):
        oryx(project, "view", *args, "--no-open", "--output", file)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(file.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


def oryx(project, *args, code=0):
    with chdir(project.root):
        done = CliRunner(env={"ORYX_DIR": None}, catch_exceptions=False).invoke(
            main, list(map(str, args))
        )
    assert done.exit_code == code, done.output
    return done.output


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def names(page):
    return texts(page, ".case h3 b")


def test_writes_an_ignored_file_and_opens_it(router, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/opened"\n')
    opener.chmod(0o755)
    before = router.git("status", "--porcelain")
    printed = router.oryx("view", "--format", "json", env={"BROWSER": str(opener)}).stdout
    path = router.root / json.loads(printed)["path"]
    assert (tmp_path / "opened").read_text().strip() == path.as_uri()
    assert "detailed wins" in path.read_text()
    assert str(router.root) not in path.read_text()
    assert router.git("status", "--porcelain") == before


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["good", "bad", "HEAD"], "or two to compare"),
        (["nowhere"], "nowhere"),
        (["--eval", "ruoter"], "Did you mean 'router'"),
        # Its detailed arm has a result, but no run has both of its arms.
        (["HEAD"], "No stored run matches the files at HEAD"),
        (["--output", "cases.csv/page.html"], "Choose another file with --output"),
    ],
)
def test_bad_input_is_explained(router, args, message):
    assert message in oryx(router, "view", "--no-open", *args, code=2)


def test_an_empty_store_is_explained(repo):
    assert "oryx sweep" in oryx(repo, "view", "--no-open", code=2)


def test_the_page_agrees_with_the_stored_verdict(router, show):
    page = show(router, "good")
    assert texts(page, ".standing, h1") == ["Clean win", "detailed wins on accuracy"]
    assert texts(page, ".reading li.row")[:4] == [
        "terse 42% (34/80) [32%, 54%]",
        "detailed 81% (65/80) [71%, 89%]",
        "detailed − terse +39pp [+24pp, +51pp] better",
        "terse 0% (0/72) [0%, 5%] within budget",
    ]


def test_marks_stand_where_the_scale_says(router, show):
    page = show(router, "good")

    def reads(card, selector):
        ticks = card.locator(".ticks").first.locator("span")
        boxes = [
            item.bounding_box() for item in (ticks.first, ticks.last, card.locator(selector).first)
        ]
        left, right, mark = (box["x"] + box["width"] / 2 for box in boxes)
        low, high = (float(tick.text_content()[:-1]) for tick in (ticks.first, ticks.last))
        return low + (high - low) * (mark - left) / (right - left)

    accuracy, guardrail = page.locator(".reading").all()
    assert reads(accuracy, ".dot") == pytest.approx(42.5, abs=0.2)
    assert reads(accuracy, ".span") == pytest.approx((31.5 + 54.1) / 2, abs=0.2)
    assert reads(guardrail, ".budget") == pytest.approx(10, abs=0.1)


def test_cases_are_searched_and_filtered_by_keyboard(router, show):
    page = show(router, "good")
    assert texts(page, "#count") == ["Showing 25 of 80"]
    page.locator("#more").press("Enter")
    assert page.evaluate("document.activeElement.querySelector('b').textContent") == "t26"

    page.keyboard.press("/")
    page.keyboard.insert_text("FIREFOX.")
    assert (names(page), texts(page, "mark")) == (["t03"], ["Firefox."])
    page.fill("[name=search]", "(.*")
    assert texts(page, "#count") == ["No case matches."]

    page.fill("[name=search]", "")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    assert page.is_checked("[value=disagreements]")
    assert "t02" in names(page) and "t03" not in names(page)

    page.get_by_role("button", name="chat").press("Enter")
    assert texts(page, "#count") == ["Showing 25 of 31"]
    page.select_option("[name=misses]", label="Missed by detailed")
    assert len(names(page)) == 31 - 23


def test_history_skips_the_unmeasured_and_breaks_at_other_cases(router, show):
    page = show(router)
    rows = texts(page, ".commits tbody tr")
    assert [row.count("%") for row in rows] == [6, 6, 6]
    assert rows[0].startswith("this run") and "cases.csv" in rows[0]
    assert "Break the shipping line" in rows[1] and "prompts/detailed.md" in rows[1]
    assert "Add the router" in rows[2] and rows[2].endswith("81% [71%, 89%]")
    assert page.locator(".trend.broken").count() == 2


def test_two_commits_are_compared_as_diff_compares_them(router, show):
    found = json.loads(oryx(router, "diff", "good", "bad", "--format", "json"))
    (changed,) = [arm for arm in found["arms"] if arm["status"] == "compared"]
    page = show(router, "good..bad", width=360)
    assert texts(page, ".standing, h1") == ["Regression", "bad is worse than good"]
    assert texts(page, ".patch .good")[0].startswith("+shipping:")
    assert texts(page, ".slices thead th") == ["Slice", "before", "after"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.check("[value=worse]")
    assert names(page) == sorted(flip["case"] for flip in changed["worse"]) != []


def test_runs_are_compared_by_id(router, show):
    edited, bad, good = (run["run"] for run in json.loads(oryx(router, "runs", "--format", "json")))
    assert texts(show(router, bad[:8], good[:8]), ".standing") == ["Improvement"]
    assert texts(show(router, good, good), ".standing") == ["Identical"]
    page = show(router, good, edited)
    assert texts(page, ".standing") == ["Not settled"]
    page.fill("[name=search]", "not compared")
    assert names(page) == ["t01"]


def test_a_missing_arm_is_never_passed_over(router, show):
    page = show(router, "bad", "HEAD")
    assert texts(page, ".standing") == ["Incomplete"]
    assert "router · terse: results are missing." in texts(page, ".summary")


@pytest.mark.parametrize(
    ("name", "standing", "title", "disagreements"),
    [
        ("one", "One arm measured", "accuracy is 67%", []),
        ("eight", "Not a clean win", "30 leads on accuracy, with a catch", ["28"]),
        ("numeric", "Regression", "30 is worse than 10 in typical cases", ["30"]),
        ("pooled", "Clean win", "30 wins on pooled", ["30"]),
        ("unscored", "Not measured", "There is no result to compare", ["5"]),
        ("markup", "Not settled", f"No clear winner on {MARKUP}", ["0"]),
    ],
)
def test_every_shape_of_run_fits_a_phone(shapes, show, name, standing, title, disagreements):
    page = show(shapes, "--eval", name, width=360)
    assert texts(page, ".standing, h1") == [standing, title]
    assert texts(page, "[value=disagreements] + span") == disagreements
    assert texts(page, "#count") == ["Showing 25 of 30"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_errors_come_first_and_repeats_fold(shapes, show):
    page = show(shapes, "--eval", "errors")
    assert "Errors fall mostly on old" in texts(page, ".lead > :first-child")[0]
    page.check("[value=errors]")
    assert names(page) == ["c3", "c4"]
    assert texts(page, ".case h4")[:2] == ["old · all 3 repeats", "new · all 3 repeats"]
    assert "ValueError: overloaded" in texts(page, ".text.error")[0]


def test_a_judged_run_shows_what_stands_beside_its_headline(shapes, show):
    page = show(shapes, "--eval", "judged")
    assert texts(page, ".standing") == ["Over budget"]
    assert texts(page, ".reading h2") == ["answered", "quality"]
    assert {"judge-corrected", "synthetic cases"} == set(texts(page, ".aside .name"))
    assert texts(page, "#usage tbody td") == ["3,000"]
    assert "Confusion Matrix" in texts(page, "summary")[-1]
    # `where` leaves the first case out, so its false is no miss.
    page.select_option("[name=misses]", index=1)
    assert texts(page, ".case .bad")[:2] == ["answered: no", "good: no"]
    assert "It gave a view." in texts(page, ".reason")[0]
    page.select_option("[name=misses]", index=0)
    page.check("[value=errors]")
    assert names(page) == ["c7"] and "the judge is away" in texts(page, ".error")[0]


def test_model_output_stays_text_and_is_there_in_full(shapes, show):
    page = show(shapes, "--eval", "markup")
    assert page.locator("img").count() == 0
    assert MARKUP + r" \x1b[31m\u202e\ud800" in texts(page, ".answer")[0]

    page.fill("[name=search]", "needle17")
    assert (names(page), texts(page, "mark")) == (["c17"], ["needle17"] * 2)
    page.get_by_role("button", name="Show all").first.press("Enter")
    assert [text.count("A line") for text in texts(page, ".answer")] == [300, 0]


def test_the_theme_follows_the_system_until_switched(shapes, show):
    page = show(shapes, "--eval", "one")
    seen = []
    for step in ("light", "dark", None):
        page.emulate_media(color_scheme=step) if step else page.press("#theme", "Enter")
        seen.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert seen[0] == seen[2] != seen[1]


@given(st.lists(st.floats(-1e15, 1e15), max_size=4), st.sampled_from([value_axis, gap_axis]))
def test_an_axis_holds_its_values_under_distinct_labels(values, make):
    axis = make([{"value": value, "low": None, "high": None} for value in values], "number")
    assert all(0 <= axis.at(value) <= 100 for value in values)
    assert 2 <= len({tick.label for tick in axis.ticks}) == len(axis.ticks) <= 6
