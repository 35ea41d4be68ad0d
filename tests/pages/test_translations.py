import ast
import gettext
import re
from pathlib import Path

from django.utils.translation.template import templatize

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
