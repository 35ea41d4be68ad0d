"""Times a search through REST's own code, for one user with a million messages. Run it with `pytest -s`."""

import random
import statistics
import time
from itertools import accumulate

import pytest
from django.contrib.auth.models import User

from sessions_app.actions.accounts import issue_token
from sessions_app.models import Session
from sessions_app.search.indexing import index_for
from sessions_app.store.rows import execute

SESSIONS, MESSAGES_EACH, TEXTS = 20_000, 50, 20_000
WORDS = [f"w{number:x}z" for number in range(30_000)]
CHARACTERS = [chr(0x4E00 + number) for number in range(3000)]
QUERIES = {
    "a word in every session": WORDS[0],
    "three such words": " ".join(WORDS[:3]),
    "a rare word": WORDS[20_000],
    "no such word": "absent",
    "the commonest Chinese character": CHARACTERS[0],
    "three Chinese characters": "".join(CHARACTERS[:3]),
}
FILL = f"""
    INSERT INTO sessions_app_message (session_id, seq, unread, round, role, content, reasoning, tool_calls,
        tool_call_id, metadata, private, created_at)
    SELECT s.id, n.id + 1, false, 0, 'USER', t.text, '', '[]', '', '{{}}', '{{}}', s.created_at
    FROM sessions_app_session s JOIN texts n ON n.id < {MESSAGES_EACH}
    JOIN texts t ON t.id = (s.id * 7919 + n.id * 104729) %% {TEXTS}
"""


def fill(user):
    """Messages of twenty words or, for one in ten, forty Chinese characters, by Zipf's law."""
    dice = random.Random(1)
    weights = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
    execute("CREATE TEMPORARY TABLE texts (id integer PRIMARY KEY, text text)")
    for number in range(TEXTS):
        english = " ".join(dice.choices(WORDS, cum_weights=weights, k=20))
        chinese = "".join(dice.choices(CHARACTERS, cum_weights=weights[: len(CHARACTERS)], k=40))
        execute("INSERT INTO texts VALUES (%s, %s)", [number, english if number % 10 else chinese])
    Session.objects.bulk_create([Session(user=user, title="A session") for _ in range(SESSIONS)], 500)
    execute(FILL)


@pytest.mark.django_db
def test_search(client):
    fill(user := User.objects.create(username="ada"))
    began = time.process_time()
    index_for(user.pk)
    print(f"\nIndexing took {time.process_time() - began:.0f} s of CPU.")
    headers = {"Authorization": f"Bearer {issue_token(user)}"}
    for name, words in QUERIES.items():
        times = []
        for _ in range(5):
            began = time.perf_counter(), time.process_time()
            found = client.get("/api/v1/sessions", {"q": words, "limit": 50}, headers=headers).json()
            times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
        assert bool(found["count"]) == (words != "absent") and all(each["excerpt"] for each in found["items"])
        wall, cpu = (1000 * statistics.median(column) for column in zip(*times, strict=True))
        print(
            f"{name}: {found['count']:,} sessions in {wall:.0f} ms, with {cpu:.0f} ms of this process's CPU"
        )
