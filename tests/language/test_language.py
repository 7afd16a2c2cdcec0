"""Every text of the pages, every note and every error has its translation."""

import ast
import re
from functools import cache
from pathlib import Path
from string import Formatter

import numpy as np
import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po
from helpers import poisson, sales_of

import forestock
from forestock.demand.diagnosis.describe import CLASSES, MONTHS
from forestock.language import speaking, translated, word
from forestock.messages import count
from forestock.messages.text import FLAG
from forestock.orders.policy import CONSTRAINTS
from forestock.tables.calendar import GRAINS

SOURCE = Path(forestock.__file__).parent


@cache
def catalogue(name):
    with (SOURCE / "language" / "zh" / f"{name}.po").open("rb") as file:
        return [message for message in read_po(file) if message.id]


def said_in_the_source(**keywords):
    """The literal arguments of these functions, as `make translations` finds them."""
    methods = [("**.py", "python"), ("**.html", "jinja2")]
    return {message for _, _, message, *_ in extract_from_dir(SOURCE, methods, keywords=keywords)}


def calls_of(*functions):
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in functions:
                yield path, node


def has_words(template):
    return bool(re.search("[a-zA-Z]{2}", re.sub(r"\{.*?\}", "", template)))


def test_the_catalogue_has_every_text_and_no_other():
    said = said_in_the_source(Text=None, t=None, _=None)
    assert len(said) > 1000
    assert {message.id for message in catalogue("messages")} == said, "run: make translations"
    assert [message.id for message in catalogue("messages") if has_words(message.id) and not message.string] == []


def test_a_translation_keeps_every_value_and_flag():
    def fields(template):
        found = [(name, style) for _, name, style, _ in Formatter().parse(template) if name is not None]
        return sorted(("", "") if name.isdigit() else (name, style) for name, style in found)

    for message in filter(lambda message: message.string, catalogue("messages")):
        assert fields(message.string) == fields(message.id), message.id
        assert set(FLAG.findall(message.string)) == set(FLAG.findall(message.id)), message.id


def test_every_template_is_a_literal_and_gets_its_values():
    for path, call in calls_of("Text"):
        if path.parent.name != "messages":
            assert isinstance(call.args[0], ast.Constant), f"{path}:{call.lineno}"
            named = {name for _, name, _, _ in Formatter().parse(call.args[0].value) if name}
            given = {keyword.arg for keyword in call.keywords}
            assert named == given or None in given, f"{path}:{call.lineno}"  # None stands for **values


def test_nouns_and_terms_have_their_translations():
    nouns = said_in_the_source(count=(2,), counted=(2,)) | set(GRAINS)
    first_arguments = [call.args[0] for _, call in calls_of("Term", "Stage", "unknown", "word", "progress")]
    terms = {argument.value for argument in first_arguments if isinstance(argument, ast.Constant)}
    terms |= {*CLASSES, *MONTHS, *filter(None, CONSTRAINTS)}
    assert len(nouns) > 20 and len(terms) > 50
    with speaking("zh"):
        assert sorted(noun for noun in nouns if noun in translated(count(2, noun))) == []
        assert sorted(term for term in terms if has_words(term) and word(term) == term) == []


def test_no_template_has_text_that_is_not_marked():
    for path in SOURCE.rglob("templates/*.html"):
        bare = re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", "", path.read_text("utf-8"))
        shown = re.sub(r"(?s)<(script|style).*?</\1>|<.*?>", " ", bare)
        shown += " ".join(re.findall(r'(?:title|placeholder|aria-label|alt)="(.*?)"', bare))
        assert set(re.findall("[a-zA-Z]{2,}", shown)) <= {"forestock", "Excel", "CSV"}, path.name


def test_real_notes_come_out_in_chinese_and_keep_the_users_labels():
    # Products that are named like our own words must not be translated.
    sales = sales_of(
        {"day": np.r_[poisson(20, 99), 900], "new": [5, 6], "regular": np.r_[poisson(9, 50), -30, poisson(9, 49)]}
    )
    notes = forestock.forecast(sales, horizon=7, model="ets", country="CN").notes
    with speaking("zh-CN"):
        said = {note.topic: translated(note.message) for note in notes}

    assert said["horizon"] == "预测未来 7 天。"
    assert said["short"].endswith("：new。") and said["returns"].endswith("：regular。")
    ours = set(re.findall("[a-zA-Z]{2,}", " ".join(said.values())))
    assert ours <= {"day", "new", "regular", "product", "date", "quantity", "CN"}
    assert translated(notes[0].message) == notes[0].text


def test_an_unknown_language_is_refused():
    with pytest.raises(forestock.InputError, match="Choose from: en, zh"), speaking("fr"):
        pass
