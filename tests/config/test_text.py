"""What reaches a terminal or a log."""

import logging
import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from config.logs import Formatter
from sessions_app.common.terminal_text import inert, one_line

ANY_TEXT = st.text(st.characters(max_codepoint=0xA0) | st.characters())


@settings(derandomize=True, database=None)
@given(ANY_TEXT)
def test_no_control_character_survives_but_tab_and_line_ends(text):
    def controls(shown):
        return {character for character in shown if unicodedata.category(character) == "Cc"}

    assert controls(inert(text).replace("\r\n", "\n")) <= {"\n", "\t"}
    assert controls(one_line(text)) == set()


def test_ordinary_text_is_left_alone():
    text = "Grüße 👩‍💻 שלום\r\n\t[bold] \\x1b"
    assert inert(text) == text


def test_a_log_line_holds_no_secret(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    monkeypatch.setenv("RETINUE_DATABASE_URL", "postgres://me:pass%20phrase@db/retinue")
    error = ValueError(f"sk-0123456789, pass phrase, rtn_{'t' * 43}")
    record = logging.makeLogRecord({"msg": "Error: /link/a-b_c/", "exc_info": (ValueError, error, None)})
    assert (
        Formatter().format(record).endswith("/link/[hidden]/\nValueError: [hidden], [hidden], rtn_[hidden]")
    )
