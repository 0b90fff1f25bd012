"""What requests cost to store and to look up.

    python tests/benchmarks/request_storage.py PROSE.jsonl

PROSE.jsonl is GSM8K's example_model_solutions.jsonl. Space is given against each conversation's
final transcript, compressed on its own with zstd.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.conversations import conversations
from support.store_records import case, request, segment_files, store_in, stored

from oryxstore.query import as_data


def paragraphs(path):
    for row in map(json.loads, path.read_text().splitlines()):
        yield row["question"]
        yield row["ground_truth"]
        yield from (value["solution"] for value in row.values() if isinstance(value, dict))


def timed(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def space(folder, texts, count, a_turn, streamed=False):
    # A stride keeps a question's several solutions, which are alike, out of one conversation.
    picked = (texts[at * 1009 % len(texts)] for at in range(len(texts)))
    made, transcripts = conversations(picked, count, a_turn, streamed)
    store = store_in(folder / f"{count}-{a_turn}-{streamed}")
    with store.journal() as journal:
        each = timed(lambda: list(map(journal.append, made))) / len(made)
        journalled = journal.path.stat().st_size
    assert store.requests(one.id for one in made) == made
    size = sum(file.stat().st_size for file in segment_files(store))
    least = sum(len(pa.Codec("zstd", 3).compress(text.encode())) for text in transcripts)
    plain = sum(map(len, transcripts))
    print(
        f"{count:3} {'streamed' if streamed else 'plain':8} conversations of {plain // count:7,} B:"
        f" store {size / least:.2f}x compressed, journal {journalled / plain:.1f}x plain,"
        f" {each * 1e6:.0f} µs an append"
    )


def lookups(folder, texts, sweeps, cases):
    store = store_in(folder / f"history-{sweeps}")
    for sweep in range(sweeps):
        numbers = range(sweep * cases, (sweep + 1) * cases)
        made = [
            request(n, body=texts[n * 7 % len(texts)], reply=texts[n * 11 % len(texts)])
            for n in numbers
        ]
        stored(store, *made)
    size = sum(file.stat().st_size for file in segment_files(store))
    print(f"{sweeps * cases:,} requests in {size / 1e6:.0f} MB")
    keys = [case(n).key for n in numbers[:500]]
    for name, lookup in {
        "keys of 500 cases": lambda of: of.reusable_requests(keys),
        "256 replies": lambda of: of.replies(made[0].id, 512),
        "one whole request": lambda of: of.requests([made[0].id]),
        "spend, in SQL": lambda of: as_data(of, "SELECT sum(cost) FROM requests", dict),
        "5 whole, in SQL": lambda of: as_data(of, "FROM requests LIMIT 5", dict),
    }.items():
        fresh, before = store_in(store.project.root), bytes_read()
        seconds = timed(lambda: lookup(fresh))  # noqa: B023
        print(f"  {name:18} {seconds * 1000:5.0f} ms, {(bytes_read() - before) / 1e6:5.1f} MB read")


if __name__ == "__main__":
    texts = list(paragraphs(Path(sys.argv[1])))
    with tempfile.TemporaryDirectory() as name:
        for shape in [(1, 1), (1, 8), (10, 1), (100, 1), (12, 10), (20, 1, True)]:
            space(Path(name), texts, *shape)
        lookups(Path(name), texts, 2, 5_000)
        lookups(Path(name), texts, 20, 5_000)
