"""Finding sessions by what was said, on whichever database the tests use."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.actions.messages import new_message
from sessions_app.actions.settings import change_settings
from sessions_app.common.errors import Rejected
from sessions_app.models import Role, Session
from sessions_app.models.search_texts import SearchText
from sessions_app.search import indexing
from sessions_app.search.finding import excerpts, find
from sessions_app.store.tx import changing

pytestmark = pytest.mark.django_db


@pytest.fixture
def user():
    return User.objects.create(username="ada")


def say(session, *texts, role=Role.ASSISTANT):
    with changing(session) as (tx, session):
        for text in texts:
            tx.show(session, new_message(tx, session, role, text))
    return session


def session_of(user, *texts, **fields):
    return say(Session.objects.create(user=user, **fields), *texts)


def found(user, words):
    return list(find(user, words).order_by("id"))


def test_all_words_must_occur_somewhere_in_the_family(user):
    main = session_of(user, "The Parser is slow.", title="Tuesday")
    session_of(user, "a cache helps", parent=main, type="SUBAGENT")
    other = session_of(user, "parser only")
    session_of(User.objects.create(username="bob"), "parser cache tuesday")
    assert found(user, "PARSER cache tuesday") == [main]
    assert found(user, "pars") == [main, other]
    assert found(user, "parser missing") == []


def test_what_tools_returned_is_not_searched(user):
    say(session_of(user), "node_modules listing", role=Role.TOOL)
    assert found(user, "listing") == []


@pytest.mark.parametrize("words", ["备份", "请先备份", "库", "先", "用git提", "数据库 备份", "ＧＩＴ"])
def test_chinese_matches_within_a_sentence(user, words):
    wanted = session_of(user, "注意：请先备份数据库，再用git提交。")
    session_of(user, "准备一份报告")
    assert found(user, words) == [wanted]


@pytest.mark.parametrize("words", ['"', "*", "%", "a OR b", "NOT x", "x:* | y", "'); --", "\0", "NEAR(a b)"])
def test_punctuation_is_never_syntax(user, words):
    session_of(user, "a")
    assert found(user, words) == []


def test_names_from_code_are_found_whole(user):
    wanted = session_of(user, "See src/user_store.py:12")
    session_of(user, "the store of a user, in py")
    assert found(user, "user_store.py") == [wanted]


def test_the_index_follows_new_messages_renames_and_deletion(user):
    session = session_of(user, "first", title="apple")
    assert found(user, "first apple") == [session]
    say(session, "second")
    change_settings(user, session, title="pear")
    assert found(user, "first second pear") == [session] and found(user, "apple") == []
    session.delete()
    assert found(user, "first") == [] and not SearchText.objects.exists()


def test_a_long_history_is_indexed_whole(user):
    session = session_of(user, *(f"{'filler ' * 9000} mark{number}x" for number in range(5)))
    assert found(user, " ".join(f"mark{number}x" for number in range(5))) == [session]
    assert excerpts([session], "mark3x")[session.pk].match == "mark3x"


def test_only_resting_sessions_are_indexed_unasked(user):
    old = session_of(user, "old", active_at=timezone.now() - timedelta(hours=1))
    session_of(user, "new")
    assert indexing.index_some_resting() and not indexing.index_some_resting()
    assert [piece.main_id for piece in SearchText.objects.all()] == [old.pk]


def test_an_excerpt_shows_the_word_in_its_sentence(user):
    session = session_of(user, "x" * 100 + " unmigrated\nthen Migrated the table", title="T")
    assert found(user, "migrated") == [session]
    before, match, after = excerpts([session], "migrated")[session.pk]
    assert (before[0], before[-17:], match, after) == ("…", " unmigrated then ", "Migrated", " the table")


def test_an_endless_query_is_refused(user):
    with pytest.raises(Rejected, match="at most"):
        find(user, "word " * 100)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("的数据库备份，。", min_size=1, max_size=12), st.text("的数据库备份", min_size=1, max_size=4))
def test_chinese_search_agrees_with_a_plain_substring_test(text, word):
    user, _ = User.objects.get_or_create(username="ada")
    session = session_of(user, text)
    assert (session in found(user, word)) == (word in text)
