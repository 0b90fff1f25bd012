"""A sweep's search for its stored records reads what it needs, not the history around it."""

import json
import random
from collections import Counter

import pytest
from support.store_records import SCOPE, output, score, store_in, stored

from oryxstore import checks, compaction
from oryxstore.lookup import Found, Lookup


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path)


def edition(store, reads, calls=4, size=10):
    dice = random.Random(reads)
    values = (json.dumps(dice.randbytes(size).hex()) for _ in range(calls))
    outputs = [output(n, reads=reads, value=value) for n, value in enumerate(values)]
    scores = [score(made) for made in outputs]
    stored(store, *outputs, *scores)
    return Found(outputs, scores)


def holding(lookup, reads):
    outputs, scores = lookup.samples()
    return [sample for sample in outputs if sample.reads == reads], scores


def test_the_values_of_stale_outputs_are_not_read(store, monkeypatch):
    size, read = checks.SMALL + 1, Counter()
    editions = [edition(store, reads, calls=1, size=size) for reads in range(1, 7)]
    monkeypatch.setattr(
        checks.Checks, "require_blocks", lambda _, path, first, data: read.update({path: len(data)})
    )
    lookup = Lookup(store, [SCOPE], traces=False)
    assert lookup.candidates(*holding(lookup, 3), calls=1) == editions[2]
    assert sum(length > size for length in read.values()) == 1


def test_records_are_found_though_their_segments_merge_during_the_search(store):
    editions = [edition(store, reads) for reads in (1, 2, 3)]
    lookup = Lookup(store, [SCOPE], traces=False)
    samples = holding(lookup, 2)
    compaction.compact(store.objects, eager=True)
    assert lookup.candidates(*samples, calls=4) == editions[1]


def test_only_the_newest_few_answers_to_a_call_are_loaded(store):
    made = stored(store, *(output(created=at) for at in range(9)))
    lookup = Lookup(store, [SCOPE], traces=False)
    assert lookup.candidates(*lookup.samples(), calls=1).outputs == made[-3:]


def test_what_was_passed_over_is_each_calls_newest_record_without_its_value(store):
    kept, newest = edition(store, 1, calls=1), edition(store, 2, calls=1)
    others = Lookup(store, [SCOPE], traces=False).passed_over(kept)
    assert others == ([newest.outputs[0]._replace(value=None, trace="")], newest.scores)
