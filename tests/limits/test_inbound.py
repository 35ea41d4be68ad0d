import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.common.errors import Rejected
from sessions_app.common.json_input import MAX_DEPTH, MAX_VALUES, parse_json
from sessions_app.store.sizes import BATCH_BYTES, batches

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@seeded
@given(st.text('\\",[{}u0 é', min_size=1, max_size=8))
def test_punctuation_in_a_string_neither_counts_as_values_nor_hides_them(text):
    value = {"content": text * 2 * MAX_VALUES, "after": [text]}
    assert parse_json(json.dumps(value)) == value
    with pytest.raises(Rejected, match="10,000 values"):
        parse_json(json.dumps([text, [0] * MAX_VALUES, text]))


@seeded
@given(st.binary(max_size=40) | st.text('[]{}",:\\ud80e1-', max_size=20))
def test_anything_is_refused_or_fit_to_store(data):
    try:
        value = parse_json(data)
    except Rejected as error:
        assert "JSON" in str(error)
    else:
        assert b"\\u0000" not in json.dumps(value, ensure_ascii=False).encode()


def test_the_deepest_nesting_and_a_byte_order_mark_pass():
    deepest = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert parse_json(deepest.encode("utf-8-sig")) == json.loads(deepest)
    with pytest.raises(Rejected, match="levels deep"):
        parse_json(f"[{deepest}]")


@seeded
@given(st.lists(st.integers(0, 2 * BATCH_BYTES)))
def test_batches_keep_every_row_in_order_and_fit(sizes):
    found = batches(enumerate(sizes))
    assert [key for batch in found for key in batch] == list(range(len(sizes)))
    assert all(len(batch) == 1 or sum(sizes[key] for key in batch) <= BATCH_BYTES for batch in found)
