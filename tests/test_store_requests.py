"""Requests in the store: found by case and key, and given back as they were sent."""

import pytest
from store_records import SCOPE, case, output, request, store_in, stored

from oryxstore.keys import digest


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
