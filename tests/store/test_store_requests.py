"""Requests in the store: found by case and key, and given back as they were sent."""

import json
import random
import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from support.conversations import conversations
from support.store_records import (
    SCOPE,
    case,
    oryx,
    output,
    query,
    record,
    request,
    score,
    segment_files,
    store_in,
    stored,
)

from oryxstore.keys import digest
from oryxstore.records import Media, Row, new_id
from oryxstore.tables import unescape
from oryxstore.verify import verify

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path / "project")


def test_the_newest_reusable_request_is_found_by_either_key(store):
    assert store.reusable_requests([case(0).key]) == {}
    new, old = request(created=2, undated=digest("undated")), request(created=1)
    stored(store, new, request(created=3, reusable=False), request(1))
    stored(store, old)
    assert store.reusable_requests([case(0).key]) == {new.key: new.id, new.undated: new.id}


def test_requests_come_back_whole_and_replies_without_the_body(store):
    made = stored(store, *(request(n, reply="é\ud800\uffff\0", cost=0.1) for n in range(5)))
    assert store.requests([made[3].id, made[1].id, 7]) == [made[1], made[3]]
    first, end = made[1].id, made[4].id
    assert store.replies(first, end - first) == [r._replace(body="") for r in made[1:4]]


def test_an_output_names_its_requests(store):
    made = stored(store, output(requests=(5, 3), services=False), output(1), output(requests=()))
    assert set(store.outputs([SCOPE])) == set(made)


def edited_bodies(seed):
    """Three calls' requests, each a random edit of the one before, a little out of order."""
    dice = random.Random(seed)
    words = [
        '":"',
        '": "',
        "\\u2019",
        "é",
        "😀",
        "\ud800",
        "\uffff",
        "\0",
        "e\u0301",
        "\n",
        "a" * 40,
    ]

    def text():
        return "".join(dice.choice([*words, str(dice.random())]) for _ in range(dice.randrange(30)))

    made = []
    for call in (new_id() for _ in range(3)):
        body = text()
        for _ in range(12):
            reply = dice.choice([None, text(), text()])
            made.append(request(call=call, body=body, reply=reply))
            at = dice.randint(0, len(body))
            body = body[:at] + text() + (reply or "") + body[at + dice.randrange(50) :]
    return sorted(made, key=lambda one: one.id - made[0].id + dice.uniform(0, 2))


def test_any_bodies_come_back_exactly(store):
    made = sorted(stored(store, *(one for seed in range(20) for one in edited_bodies(seed))))
    assert store.requests(one.id for one in made) == made
    assert store.requests([made[11].id]) == [made[11]]
    in_sql = query(store, "SELECT request FROM requests ORDER BY request_id")
    assert [unescape(row["request"]) for row in in_sql] == [one.body for one in made]


def test_gc_takes_requests_only_by_a_rule_and_never_those_still_used(store):
    call, long = new_id(), "a long conversation " * 9
    first, replayed = (request(call=call, body=long * turn, created=1) for turn in (1, 2))
    judged, unused, others, recent = (
        request(created=1),
        request(created=1),
        request(created=1, eval="other"),
        request(),
    )
    made = stored(store, first, replayed, judged, unused, others, recent)
    ids = [one.id for one in made]
    old, kept = output(requests=(unused.id,)), output(requests=(replayed.id,))
    record(store, [Row(case(0), 0, old)], created=1)
    record(store, [Row(case(0), 0, kept, (score(kept, requests=(judged.id,)),))])
    oryx(store, "gc")
    assert store.requests(ids) == made
    removed = oryx(store, "gc", "--eval", "router", "--before", "2020-01-01", "--yes")
    assert "1 paid request" in removed.stdout
    assert store.requests(ids) == [one for one in made if one != unused]


def test_media_are_stored_once_and_go_with_their_last_case(store):
    shared, own = (Media(digest(n), "image/png", bytes(range(n, 256))) for n in (0, 1))

    def row(*media):
        inputs = json.dumps([{"$media": one.key.hex()} for one in media])
        return Row(case(0)._replace(inputs=inputs, media=media), 0, output())

    record(store, [row(shared, own)], eval="old")
    record(store, [row(shared), row(shared)])
    assert store.media([shared.key, own.key]) == {shared.key: shared, own.key: own}
    assert sum(s.rows for s in store.objects.listed() if s.table == "media") == 2
    oryx(store, "gc", "--eval", "old", "--yes")
    assert store.media([shared.key, own.key]) == {shared.key: shared}


def test_a_conversation_takes_at_most_twice_its_compressed_transcript(store):
    manual = " ".join(page.read_text() for page in sorted(DOCS.glob("*.md"))).split()
    paragraphs = (" ".join(manual[at : at + 40]) for at in range(0, len(manual), 40))
    made, transcripts = conversations(paragraphs, count=4)
    with store.journal() as journal:
        for one in made:
            journal.append(one)
        assert journal.path.stat().st_size < 4 * sum(map(len, transcripts))
    least = sum(len(pa.Codec("zstd", 3).compress(text.encode())) for text in transcripts)
    assert sum(file.stat().st_size for file in segment_files(store)) <= 2 * least
    assert store.requests(one.id for one in made) == made


def test_the_manuals_query_puts_bodies_together_without_oryx(store, monkeypatch):
    made = sorted(stored(store, *edited_bodies(1), *edited_bodies(2)))
    (sql,) = re.findall(r"```sql\n(WITH RECURSIVE.*?)```", (DOCS / "store.md").read_text(), re.S)
    monkeypatch.chdir(store.project.root)
    with duckdb.connect() as database:
        found = sorted(database.sql(sql).fetchall())
    assert [(id, unescape(body)) for id, body in found] == [(one.id, one.body) for one in made]


def test_verify_counts_the_outputs_and_scores_whose_requests_are_gone(store):
    (sent,) = stored(store, request())
    made = output(requests=(sent.id,))
    stored(store, made, score(made, requests=(sent.id,)), output(1))
    assert verify(store).without_requests == 0

    segment_files(store, "requests")[0].unlink()
    oryx(store, "gc", "--damaged", "--yes")
    assert verify(store).without_requests == 2
    assert made in store.outputs([SCOPE])
