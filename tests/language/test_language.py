"""Every text of the pages, every note and every error has its translation."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import poisson, sales_of

import forestock
from forestock.language import speaking, translated

SOURCE = Path(forestock.__file__).parent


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
