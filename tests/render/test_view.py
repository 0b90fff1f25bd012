"""`oryx view`: the command, and its pages in a real browser."""

import json
import math
import shutil
from contextlib import chdir
from itertools import combinations

import pytest
from click.testing import CliRunner
from conftest import Workspace
from support.provider import Provider
from support.view_projects import (
    AGENT,
    EXAMPLES,
    FAMILY,
    MARKUP,
    PHOTO,
    QUIZ,
    SHAPES,
    chromium,
    support_model,
)

from oryxeval.commands.main import main
from oryxeval.render import document as doc
from oryxeval.render.html import abridging, cases, contents
from oryxeval.render.verdicts import verdict_document


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    """Two measured commits, the second a regression; one never measured; then a measured edit."""
    project = Workspace(tmp_path_factory.mktemp("router"))
    shutil.copytree(EXAMPLES / "router", project.root, dirs_exist_ok=True)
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
    files = [project.write("shapes.py", SHAPES), project.write("agent.py", AGENT)]
    (project.root / "photo.png").write_bytes(PHOTO)
    shutil.copytree(EXAMPLES / "refunds", project.root / "refunds")
    with Provider(support_model) as provider:
        env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
        project.oryx("sweep", *files, "refunds/refunds.py", env=env)
    for file in files:
        file.unlink()
    return project


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    """A guilty commit that was never swept, an innocent one that was, and uncommitted edits.

    Those break the guardrail in one arm, and add an arm.
    """
    project = Workspace(tmp_path_factory.mktemp("quiz"))
    project.git("init", "-q", "-b", "main")
    project.write("quiz.py", QUIZ)
    project.write("shared.md", "Answer 36 questions.\n---\n-- a note\nThe end.\n")
    for tone in ("calm", "keen", "new"):
        project.write(f"{tone}.md", f"Be {tone} now.\n")
    project.commit("Add the quiz")
    project.git("tag", "first")
    project.oryx("sweep", "quiz.py")
    project.write("shared.md", "Answer 12 questions.\nThe end.\n")
    project.commit("Shorten the prompt")
    for tone in ("calm", "keen"):
        project.edit(f"{tone}.md", "now", "today")
    project.commit("Reword the tones")
    project.oryx("sweep", "quiz.py")
    project.edit("keen.md", "keen", "bluntly keen")
    project.edit("quiz.py", '"keen"]', '"keen", "new"]')
    project.oryx("sweep", "quiz.py")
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
        "request": lambda ask: ask.url.startswith(file.as_uri()) or trouble.append(ask.url),
    }

    def show(project, *args, width=1200, address=""):
        oryx(project, "view", *args, "--no-open", "--output", file)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto("about:blank")
        tab.goto(file.as_uri() + address)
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
    return texts(page, ".case h3 a")


def fits(page):
    """Whether nothing, an open case included, scrolls sideways."""
    return page.evaluate(
        "[document.documentElement, detail].every(box => box.scrollWidth <= box.clientWidth)"
    )


def test_writes_an_ignored_file_and_opens_it(router, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/opened"\n')
    opener.chmod(0o755)
    before = router.git("status", "--porcelain")
    done = router.oryx("view", "--format", "json", env={"BROWSER": str(opener)})
    assert "Taking run" in done.stderr
    path = router.root / json.loads(done.stdout)["path"]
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


@pytest.mark.parametrize("name", ["judged", "errors"])
def test_the_page_has_every_sentence_of_the_printed_verdict(shapes, show, name):
    def sentences(blocks):
        for block in blocks:
            if isinstance(block, doc.Section | doc.Folded):
                yield from sentences(block.body)
            elif isinstance(block, doc.Notes | doc.Alarms | doc.Conclusion):
                yield from block.lines

    (run,) = json.loads(oryx(shapes, "runs", "--eval", name, "--format", "json"))
    verdict = json.loads(oryx(shapes, "show", run["run"], "--format", "json"))
    printed = [" ".join(line.split()) for line in sentences(verdict_document(verdict))]
    (page,) = texts(show(shapes, run["run"]), "#verdict")
    assert printed
    assert [line for line in printed if line not in page] == []


@pytest.mark.parametrize("name", ["nine", "unscored"])
def test_a_run_read_in_batches_keeps_its_figures_and_disagreements(shapes, show, monkeypatch, name):
    def read(page):
        return texts(page, "#verdict, #slices, option"), names(page), texts(page, ".case")[:1]

    view = ("--eval", name)
    figures, listed, first = read(show(shapes, *view, address="#kind=disagreements"))
    monkeypatch.setattr(abridging, "_BATCH", 16)
    monkeypatch.setattr(cases, "MOST_CALLS", 4 * (9 if name == "nine" else 2))
    assert read(show(shapes, *view, address="#kind=disagreements")) == (figures, listed[:4], first)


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
    assert texts(page, "#count") == ["Showing 1 to 25 of 80"]
    page.locator("#later").press("Enter")
    assert texts(page, ":focus") == ["t26"]
    page.fill("#page", "4")
    page.keyboard.press("Enter")
    assert names(page) == ["t76", "t77", "t78", "t79", "t80"]

    page.keyboard.press("/")
    page.keyboard.insert_text("FIREFOX.")
    assert (names(page), texts(page, "mark")) == (["t03"], ["Firefox."])
    for typed, found in (("firefox blank", ["t03"]), ('"firefox blank"', [])):
        page.fill("[name=search]", typed)
        assert names(page) == found
    page.fill("[name=search]", "(.*")
    assert texts(page, "#count") == ["No case matches."]

    page.fill("[name=search]", "")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    assert page.is_checked("[value=disagreements]")
    assert "t02" in names(page) and "t03" not in names(page)

    page.get_by_role("link", name="chat").press("Enter")
    page.get_by_text("Showing 1 to 25 of 31").wait_for()
    page.select_option("[name=misses]", label="Missed by detailed")
    missed = names(page)
    assert len(missed) == 31 - 23
    page.select_option("[name=misses]", label="Any result")
    page.select_option("[name=arm]", "detailed")
    page.fill("[name=search]", "correct:no")
    assert names(page) == missed


def test_the_address_keeps_the_view(router, show):
    page = show(router, "good")
    page.check("[value=disagreements]")
    page.locator("[name=search]").press_sequentially("the")
    page.get_by_role("link", name="Slices").click()
    first, second, *_ = listed = names(page)
    page.get_by_role("link", name=first).press("Enter")
    page.locator("dialog[open]").wait_for()
    page.keyboard.press("j")
    assert page.url.endswith(f"#case={second}&search=the&kind=disagreements")

    page.reload()
    assert (texts(page, "dialog[open] h2"), names(page)) == ([second], listed)
    assert page.input_value("[name=search]") == "the"
    page.keyboard.press("Escape")
    page.wait_for_url("**#search=the&kind=disagreements")
    assert texts(page, ":focus") == [second]

    # Back undoes the closing, the step, the opening, and all three letters at once.
    for opened, search in (([second], "the"), ([first], "the"), ([], "the"), ([], "")):
        page.go_back()
        assert texts(page, "dialog[open] h2") == opened
        assert page.input_value("[name=search]") == search
    assert page.is_checked("[value=disagreements]")


def test_a_stale_address_still_shows_the_cases(router, show):
    page = show(router, "good", address="#case=gone&kind=x&arm=x&slice=x&sort=x&page=99&misses=x")
    assert texts(page, "#count") == ["Showing 76 to 80 of 80"]


def test_history_breaks_at_other_cases(router, show):
    page = show(router)
    rows = texts(page, ".commits tbody tr")
    assert [row.count("%") for row in rows] == [6, 3, 6, 6]
    assert "Drop a word" in rows[1] and "not swept" in rows.pop(1)
    assert rows[0].startswith("this run") and "cases.csv" in rows[0]
    assert "Break the shipping line" in rows[1] and "prompts/detailed.md" in rows[1]
    assert "Add the router" in rows[2] and rows[2].endswith("81% [71%, 89%]")
    assert page.locator(".trend.broken").count() == 1


def test_history_does_not_blame_the_commit_after_an_unswept_one(quiz, show):
    page = show(quiz, width=320)
    guilty, innocent = (quiz.git("rev-parse", "--short=7", ref) for ref in ("HEAD~1", "HEAD"))
    assert texts(page, ".gap") == [f"{guilty} Shorten the prompt: not swept"]
    assert texts(page, ".drop:not(line)") == [
        "largest drop −60pp",
        f"The largest drop is calm's, from 90% to 30%. It may have come with {guilty} (Shorten the "
        f"prompt), which changed the arm and was never swept, or with {innocent} "
        "(Reword the tones).",
    ]
    # Only the step to the uncommitted edits is drawn, and the new arm has its one dot.
    assert page.locator(".trend").count() == 2
    assert texts(page, ".legend li") == ["calm", "keen", "new"]
    assert [arm.locator("circle").count() for arm in page.locator("#history g").all()] == [3, 3, 1]
    assert fits(page)


def test_two_commits_are_compared_as_diff_compares_them(router, show):
    found = json.loads(oryx(router, "diff", "good", "bad", "--format", "json"))
    (changed,) = [arm for arm in found["arms"] if arm["status"] == "compared"]
    page = show(router, "good..bad", width=320)
    good, bad = (router.git("rev-parse", "--short=7", ref) for ref in ("good", "bad"))
    assert page.title() == f"router: bad ({bad}) is worse than good ({good})"
    assert texts(page, ".slices thead th") == ["Slice", "before", "after"]
    assert fits(page)
    page.check("[value=worse]")
    assert names(page) == sorted(flip["case"] for flip in changed["worse"]) != []


def test_a_broken_guardrail_has_its_own_filter_and_a_new_arm_its_column(quiz, show):
    page = show(quiz, "HEAD..")
    assert texts(page, "h1") == ["working tree breaks a guardrail"]
    assert texts(page, ".kinds label") == ["All 40", "Worse on rudeness 20", "Errors 0"]
    page.get_by_label("Worse on rudeness").check()
    assert names(page) == [f"q{n}" for n in range(0, 40, 2)]
    assert texts(page, ".case:first-child h4") == ["keen · before", "keen · after", "new · new"]
    assert texts(page, ".legend li") == ["keen", "calm", "new"]


def test_a_patch_appears_once_and_flips_link_to_their_arm(quiz, show):
    page = show(quiz, "first", "HEAD")
    assert texts(page, "#edit summary") == [
        "calm.md for calm",
        "shared.md for calm, keen",
        "keen.md for keen",
    ]
    shared = page.locator(".patch").nth(1)
    assert texts(shared, ".removed") == ["Answer 36 questions.", "---", "-- a note"]
    assert (texts(shared, "del"), texts(shared, "ins")) == (["36", "---", "-- a note"], ["12"])

    page.locator(".changes").last.get_by_role("link", name="q13").click()
    page.locator("dialog[open]").wait_for()
    assert texts(page, "#name, #place, .side h3, .side .marks :first-child") == [
        *("q13", "2 of 24"),
        *("keen · before", "right: yes", "keen · after", "right: no"),
    ]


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
    assert texts(page, ".case:first-child h4") == ["detailed · unchanged"]


@pytest.mark.parametrize(
    ("name", "standing", "title", "disagreements"),
    [
        ("one", "One arm measured", "accuracy is 67%", []),
        ("eight", "Not a clean win", "30 leads on accuracy, with a catch", ["28"]),
        ("numeric", "Regression", "30 is worse than 10 in typical cases", ["30"]),
        ("pooled", "Clean win", "30 wins on pooled", ["30"]),
        ("unscored", "Not measured", "There is no result to compare", ["5"]),
        ("nine", "Not settled", "No clear winner on accuracy", ["28"]),
        ("markup", "Not settled", f"No clear winner on {MARKUP}", ["0"]),
    ],
)
def test_every_shape_of_run_fits_a_phone(shapes, show, name, standing, title, disagreements):
    page = show(shapes, "--eval", name, width=320)
    assert texts(page, ".standing, h1") == [standing, title]
    assert texts(page, "[value=disagreements] + span") == disagreements
    assert texts(page, "#count") == ["Showing 1 to 25 of 30"]
    assert fits(page)
    page.get_by_role("link", name="c0", exact=True).click()
    page.locator("dialog[open]").wait_for()
    assert fits(page)


def test_an_agents_case_opens_to_its_conversations(shapes, show):
    page = show(shapes, "--eval", "agent", address="#case=order+3")
    eager, careful = page.locator(".side").all()
    assert eager.bounding_box()["y"] == careful.bounding_box()["y"]
    assert texts(eager, ".turn .text") == [
        "Keep customers happy.",
        "It came broken. Refund A3",
        '{"order": "A3"}',
        "refunded A3",
        "Your money is on its way.",
    ]
    assert texts(page, ".turn.parts code") == ["refund", "check_order"]
    assert texts(eager, ".usage")[0].startswith("gpt-4o-mini · input tokens 100 · output tokens 10")
    assert texts(eager, "footer .text") == ["steps4", "deskreturns"]
    usage = "requests 2 · input tokens 200 · output tokens 20 · cost $0.000042"
    assert usage in texts(eager, "footer")[0]
    # The call that failed keeps its turns.
    assert len(texts(careful, ".turn")) == 3
    assert 'File "agent.py", line' in texts(careful, "footer .data")[0]

    careful.get_by_role("button", name="Repeat 2").click()
    assert texts(page, "[aria-pressed=true]") == ["1", "2"]
    assert (
        page.locator("#given img").evaluate("img => img.decode().then(() => img.naturalWidth)") == 1
    )
    assert page.evaluate("data.textContent").count("data:image/png") == 1
    page.set_viewport_size({"width": 320, "height": 800})
    assert fits(page)

    page.click("#close")
    assert texts(page, ".case:first-child .trail") == ["refund", "check_order → refund"]
    page.fill("[name=search]", "tuesday a4")
    assert names(page) == ["order 4"]
    assert texts(page, ".case .reason") == ["tool resultA4 was delivered on Tuesday"]


def test_the_example_agent_shows_its_traced_tool_calls(shapes, show):
    page = show(shapes, "--eval", "refunds", address="#case=lamp")
    assert texts(page, ".standing, h1") == ["Clean win", "careful wins on accuracy"]
    assert texts(page, ".side .tool_call code") == ["refund", "check_order"]
    assert texts(page, ".side .marks .bad") == ["correct: no", "refunded_unchecked: yes"]


def test_nine_long_names_are_readable_and_plotted_against_cost(shapes, show):
    page = show(shapes, "--eval", "nine")
    assert texts(page, ".reading .name")[0] == "claude-sonnet-4-5 · terse"
    page.select_option("[name=arm]", label="gpt-4o-mini · terse")
    page.fill("[name=search]", "length: 1")
    assert names(page) == ["c9", "c20"]
    assert "20250929" not in page.inner_text("main")
    lines = "all => all.map(name => name.getClientRects().length)"
    assert max(page.locator(".reading .name span[title]").evaluate_all(lines)) <= 2

    assert texts(page, "#tradeoffs tbody tr")[0].startswith(
        "1 claude-sonnet-4-5 · terse 87% $0.0045"
    )
    cost, latency = page.locator("#tradeoffs svg").all()
    assert texts(cost, "text[dy='2em']")[-1] == "$0.008"
    assert cost.locator("circle").first.get_attribute("cx") == f"{100 * 0.0045 / 0.008:g}%"
    assert latency.locator("circle").count() == 9
    page.set_viewport_size({"width": 320, "height": 800})
    corners = "all => all.map(dot => dot.getBoundingClientRect()).map(box => [box.x, box.y])"
    for plot in (cost, latency):
        dots = plot.locator("circle").evaluate_all(corners)
        assert min(math.dist(*two) for two in combinations(dots, 2)) >= 18  # a dot's width
    assert "stands aside" in page.inner_text("#tradeoffs")


def test_cases_sort_by_a_score_or_by_a_gap(shapes, show):
    page = show(shapes, "--eval", "nine")

    def length(name, prompt):
        return int(name[1:]) * len(prompt) % 11

    everything = [f"c{n}" for n in range(30)]
    page.select_option("[name=arm]", label="gpt-4o-mini · terse")
    page.select_option("[name=sort]", "length")
    page.select_option("[name=order]", "highest")
    assert names(page) == sorted(everything, key=lambda name: -length(name, "terse"))[:25]

    page.select_option("[name=arm]", "")
    page.select_option("[name=order]", "gap")
    pair = ["gpt-4o-mini · detailed", "claude-haiku-4-5 · terse"]
    for side, label in zip("ab", pair, strict=True):
        page.select_option(f"#gap [name={side}]", label=label)
    everything.sort(key=lambda name: length(name, "terse") - length(name, "detailed"))
    assert names(page) == everything[:25]
    assert texts(page, ".case:first-child h4") == pair
    page.select_option("[name=sort]", "cost")
    assert texts(page, ".case:first-child .repeats") == ["cost 0.00036", "cost 0.0015"]


def test_a_preference_reads_as_a_win_a_tie_or_a_loss(shapes, show):
    page = show(shapes, "--eval", "preferred")
    words = [tag.removeprefix("preference: ") for tag in texts(page, ".case .tag")]
    assert words == ["baseline", "loss", "baseline", "tie", "baseline", "win"]
    page.select_option("[name=misses]", "new")
    assert names(page) == ["c0"]


def test_partial_and_imported_runs_say_so(quiz, show, tmp_path):
    project = Workspace(shutil.copytree(quiz.root, tmp_path / "copy"))
    project.edit("calm.md", "calm", "very calm")
    project.oryx("sweep", "quiz.py", "--sample", "15")
    page = show(project)
    assert (texts(page, ".standing"), texts(page, "#history")) == (["Only 15 of 40 cases"], [])
    assert texts(show(project, "HEAD.."), ".standing") == ["Only some of the cases"]

    rows = [f"q{n},{n},{tone},yes,{n < 20}" for n in range(40) for tone in ("calm", "keen")]
    project.write("old.csv", "\n".join(["name,input,arm,output,right", *rows]))
    oryx(project, "import", "old.csv", "--eval=quiz", "--score=right", "--commit=HEAD~1")
    runs = json.loads(oryx(project, "runs", "--format", "json"))
    (imported,) = (run["run"] for run in runs if run["imported"])
    assert "imported from" in texts(show(project, imported), ".lead .notes")[0]
    page = show(project, "HEAD~1", "HEAD")
    assert "imported" in texts(page, ".entry .notes")[0]
    assert (page.locator(".hollow").count(), page.locator(".gap").count()) == (2, 0)


def test_a_trailing_space_shows_and_no_emoji_is_cut(shapes, show):
    page = show(shapes, "--eval", "edges")
    exact, spaced, folded, cut = page.locator(".case .answer").all()[:4]
    assert (exact.locator(".blank").count(), spaced.locator(".blank").count()) == (0, 1)
    assert spaced.locator(".blank").bounding_box()["width"] > 4
    assert texts(folded, ".text > span") == ["x" * 597 + "…"]
    folded.get_by_role("button").click()
    assert texts(folded, ".text > span") == ["x" * 597 + FAMILY * 3]
    cut.get_by_role("button").click()
    assert texts(cut, ".text > span") == [
        "y" * 19_997 + "…This is the start of 20,002 characters. oryx show --case prints them all."
    ]


def test_past_its_limits_the_page_keeps_what_went_wrong_and_says_so(shapes, show, monkeypatch):
    monkeypatch.setattr(cases, "MOST_CALLS", 5 * 6)
    monkeypatch.setattr(contents, "MOST_CHARACTERS", 2)
    page = show(shapes, "--eval", "errors", address="#case=c4")
    assert names(page) == ["c0", "c3", "c4", "c6", "c9"]
    assert "leaves out 25 cases" in (limits := page.text_content("#limits"))
    assert "Of 5 cases, 1 have their inputs and outputs here" in limits
    assert "no room" in texts(page, "#given")[0]
    assert texts(page, ".command")[0].endswith(" --case c4")

    monkeypatch.setattr("oryxeval.render.html.texts.MOST_IMAGE_BYTES", 1)
    page = show(shapes, "--eval", "agent")
    assert page.locator("img").count() == 0 and "only names the rest" in page.text_content(
        "#limits"
    )
    assert f"[image/png, {len(PHOTO)} bytes]" in texts(page, ".case")[0]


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
    page.select_option("[name=misses]", label="Missed by default")
    assert texts(page, ".case .bad")[:2] == ["answered: no", "good: no"]
    assert "It gave a view." in texts(page, ".reason")[0]
    page.select_option("[name=misses]", index=0)
    page.check("[value=errors]")
    assert names(page) == ["c7"] and "the judge is away" in texts(page, ".error")[0]


def test_model_output_stays_text_and_is_there_in_full(shapes, show):
    page = show(shapes, "--eval", "markup")
    assert page.locator("img, dialog[open]").count() == 0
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
