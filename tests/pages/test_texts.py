from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.pages import markdown
from sessions_app.pages.highlighting import LONGEST_DIFF, WELL_TRIED, diff_lines, highlight
from sessions_app.workspace.files.diffs import unified

seeded = settings(max_examples=200, derandomize=True, deadline=None)
BLOCKS = [
    "\n",
    "\n\n",
    "\r\n",
    "a",
    "😀",
    "# ",
    "- ",
    "1",
    ". ",
    "> ",
    "    ",
    "```",
    "**",
    "|a|\n|-|\n",
    "---",
    "=",
]
TRICKS = [
    "<script>",
    "<img src=x onerror=y>",
    "![",
    "[",
    "](",
    ")",
    "javascript:a",
    "/logout/",
    "https://e.com",
    '"',
    "<",
    ">",
]


def texts(pieces):
    return st.lists(st.sampled_from(pieces), max_size=30).map("".join)


@seeded
@given(texts(BLOCKS + TRICKS))
def test_no_text_makes_an_element_that_runs_or_fetches(text):
    class Check(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("script", "img")
            assert dict(attributes).keys() <= {"href", "rel", "target", "class", "align", "start"}
            assert dict(attributes).get("href", "https:").startswith("https:")

    Check().feed(markdown.render(text))


@seeded
@given(st.lists(texts(BLOCKS), max_size=6))
def test_a_streamed_reply_ends_as_the_saved_one(pieces):
    settled = rest = unsettled = ""
    for piece in pieces:
        streamed = markdown.render_streamed(unsettled := unsettled + piece)
        unsettled = unsettled.removeprefix(streamed.settled_text)
        settled, rest = settled + streamed.settled, streamed.rest
    assert settled + rest == markdown.render("".join(pieces))


@pytest.mark.parametrize(
    "text",
    [
        "[" * 60_000,
        "|a" * 2000 + "\n" + "|-" * 2000 + "\n" + "a\n" * 2000,
        f"[a]: https://example.com/{'x' * 20_000}\n\n" + "[a] \n\n" * 2000,
        "![" * 5000,
    ],
    ids=["brackets", "table", "references", "images"],
)
def test_hostile_text_does_not_multiply(text):
    assert len(markdown.render(text)) < 2 * len(text)


@pytest.mark.parametrize(
    ("text", "fence"),
    [
        ("```py\na", "```py\n"),
        ("```\na\n```\n", ""),
        ("````md\n```\n", "````md\n"),
        ("~~~\n```", "~~~\n"),
        ("```a```", ""),
    ],
)
def test_the_fence_left_open(text, fence):
    assert markdown.open_fence(text) == fence


def test_each_listed_language_is_highlighted_and_no_other():
    assert [name for name in WELL_TRIED if not highlight("x = 1\n", name.upper())] == []
    assert highlight("x = 1\n", "py") and not highlight("x = 1\n", "raw")


@seeded
@given(*[st.lists(st.sampled_from(["a", "b", "", "-- a", "++ b", "@@ -1 +1 @@", "x\fy"]), max_size=20)] * 2)
def test_diff_lines_have_their_numbers_in_both_files(old, new):
    before, after = ("".join(f"{line}\n" for line in lines).encode() for lines in (old, new))
    lines, is_cut = diff_lines("--- a/f\n+++ b/f\n" + b"".join(unified(before, after)).decode())
    assert not is_cut
    assert all(old[line.old - 1] == line.text for line in lines if line.old)
    assert all(new[line.new - 1] == line.text for line in lines if line.new)
    kinds = [line.kind for line in lines]
    assert kinds.count("added") - kinds.count("deleted") == len(new) - len(old)


def test_a_long_diff_says_that_it_is_cut():
    lines, is_cut = diff_lines("@@ -0,0 +1,9000 @@\n" + "+a\n" * 9000)
    assert (len(lines), is_cut) == (LONGEST_DIFF, True)
