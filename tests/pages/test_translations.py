import ast
import gettext
import json
import re
from pathlib import Path

from django.utils import translation
from django.utils.translation.template import templatize

from sessions_app.pages.own_messages import in_readers_language

from .own_sentences import sentences

ROOT = Path(__file__).parents[2]
CATALOG = ROOT / "sessions_app/locale/zh_Hans/LC_MESSAGES/django.po"
STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
MARKED = re.compile(rf"(?:\b_|gettext(?:_noop|_lazy)?)\(\s*u?({STRING})")
ENTRY = re.compile(r"^msgid (.*)\n(msgid_plural .*\n)?msgstr(?:\[0\])? (.*)", re.MULTILINE)


def marked_strings():
    templates = [
        path for path in ROOT.glob("templates/**/*.html") if "admin" not in path.relative_to(ROOT).parts
    ]
    sources = [templatize(path.read_text()) for path in templates]
    sources += [
        path.read_text() for path in ROOT.glob("*_app/**/*.py") if "admin" not in path.relative_to(ROOT).parts
    ]
    return {ast.literal_eval(text) for source in sources for text in MARKED.findall(source)}


def translations():
    joined = CATALOG.read_text().replace('"\n"', "")
    entries = {ast.literal_eval(key): ast.literal_eval(text) for key, _, text in ENTRY.findall(joined)}
    return {key: text for key, text in entries.items() if key}


def test_every_string_is_translated_and_none_is_left_over():
    assert translations().keys() == marked_strings()
    for key, text in translations().items():
        assert text and set(re.findall(r"%\(\w+\)", text)) == set(re.findall(r"%\(\w+\)", key)), key


def test_the_compiled_catalog_is_current():
    with CATALOG.with_suffix(".mo").open("rb") as file:
        compiled = gettext.GNUTranslations(file)
    assert {key: compiled.gettext(key) for key in translations()} == translations()


def test_every_refusal_is_translated_and_none_is_left_over():
    catalog = json.loads((CATALOG.parents[1] / "own_messages.json").read_bytes())
    in_the_source, refusals = sentences()
    assert refusals - catalog.keys() == set()
    assert catalog.keys() - in_the_source == set()
    with translation.override("zh-hans"):
        for sentence, translated in catalog.items():
            values = [f"<{number}>" for number in range(sentence.count("{}"))]
            assert in_readers_language(sentence.format(*values)) == translated.format(*values)
            assert all(value in translated.format(*values) for value in values)


def test_a_message_within_a_message_is_translated_and_a_providers_words_are_not():
    cause = "It failed: The provider answered 401: Bad key {0}\n\nIts last output:\nThe end."
    assert in_readers_language(cause) == cause
    with translation.override("zh-hans"):
        assert in_readers_language(cause) == "失败：服务商返回 401：Bad key {0}\n\n最后的输出：\nThe end."
