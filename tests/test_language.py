"""Every text of the pages, every note, and every error that the app can show has its translation."""

import ast
import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import poisson, sales_of
from jinja2 import Environment, nodes

import forestock
from forestock.app.start import FIELDS
from forestock.demand.calendar import GRAINS
from forestock.demand.diagnosis.describe import CLASSES, MONTHS
from forestock.language import catalogue, speaking, t, translated
from forestock.orders.policy import BOUND
from forestock.workspace.settings import OPTIONS

SOURCE = Path(forestock.__file__).parent
CHINESE = catalogue("zh")
# The other errors end a job on the command line, which speaks English.
SHOWN_IN_THE_APP = (
    "app/",
    "workspace/",
    "tables/",
    "demand/reading/",
    "orders/",
    "messages.py",
    "jobs/common.py",
    "jobs/inputs.py",
    "demand/plausibility.py",
)
ERRORS = ("InputError", "Conflict", "error", "__init__")


class Function:
    """Works out what an expression may say, with {} for the parts that are not text in the source."""

    def __init__(self, node, module):
        self.node, self.module, self.depth, self.steps = node, module, {}, []
        for step in sorted((one for one in ast.walk(node) if isinstance(one, ast.stmt)), key=lambda one: one.lineno):
            self.depth |= dict.fromkeys(range(step.lineno, step.end_lineno + 1), step.col_offset)
            self.steps += [step] * isinstance(step, ast.Assign | ast.AugAssign)
        self.calls = [(name_of(one.func), one.args) for one in ast.walk(node) if isinstance(one, ast.Call)]

    def says(self, node, whole=True):
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.JoinedStr(values=parts) | ast.BinOp(left=parts, op=ast.Add()):
                parts = parts if isinstance(parts, list) else [node.left, node.right]
                return ["".join(one) for one in product(*(self.says(part, False) for part in parts))]
            case ast.BinOp(left=ast.Constant(value=str()) | ast.JoinedStr(), op=ast.Mult()):
                return ["", *self.says(node.left)]
            case ast.FormattedValue(value=value):
                return self.says(value, False)
            case ast.IfExp(body=body, orelse=other):
                return self.says(body, whole) + self.says(other, whole)
            case ast.Name():
                return self._named(node, whole) or ["{}"]
            case ast.Subscript(value=ast.Name(id=name)) if isinstance(table := self._constant(name), ast.Dict):
                return [text for value in table.values for text in self.says(value)]
            case ast.Call(func=ast.Name(id=name)) if whole:
                makers = [one for one in functions() if one.node.name == name and name_of(one.node.returns) == "str"]
                ends = [(one, end) for one in makers for end in ast.walk(one.node) if isinstance(end, ast.Return)]
                return [text for one, end in ends for text in one.says(end.value, False)]
        return ["{}"]

    def _constant(self, name):
        steps = (step for step in self.module.body if isinstance(step, ast.Assign))
        return next((step.value for step in steps if name_of(step.targets[0]) == name), None)

    def _named(self, node, whole):
        found = self.says(constant) if whole and (constant := self._constant(node.id)) else []
        if node.id in (parameters := [one.arg for one in self.node.args.args if one.arg != "self"]):
            place, callers = parameters.index(node.id), [one for one in functions() if one.module is self.module]
            given = [(one, values) for one in callers for name, values in one.calls if name == self.node.name]
            passed = [(one, value) for one, values in given for value in values[place : place + 1] if one is not self]
            found = [text for one, value in passed for text in one.says(value, False)]
        for step in self.steps:
            if name_of(getattr(step, "target", None) or step.targets[0]) == node.id and step.end_lineno < node.lineno:
                said = self.says(step.value, whole)
                said = [a + b for a in found for b in said] if isinstance(step, ast.AugAssign) else said
                found = said if step.col_offset <= self.depth[node.lineno] else found + said
        return found


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", "")


@cache
def functions():
    found = {}
    for path in SOURCE.rglob("*.py"):
        module = ast.parse(path.read_text("utf-8"))
        own = (one for one in ast.walk(module) if isinstance(one, ast.FunctionDef | ast.AsyncFunctionDef))
        found |= {Function(one, module): path.relative_to(SOURCE).as_posix() for one in own}
    return found


@cache
def templates():
    return {path: Environment().parse(path.read_text("utf-8")) for path in SOURCE.rglob("templates/*.html")}


@cache
def wanted():
    found = {"text": set(), "messages": set(), "counts": set(), "words": set()}
    places = {"t": [("text", 0)], "Note": [("messages", 1)], "count": [("counts", 1)], "progress": [("messages", 0)]}
    errors = {name: [("messages", 0), ("messages", 1)] for name in ERRORS} | {"unknown": [("words", 0)]}
    for function, path in functions().items():
        for name, arguments in function.calls:
            for table, place in (places | errors if path.startswith(SHOWN_IN_THE_APP) else places).get(name, ()):
                found[table].update(*(function.says(one) for one in arguments[place : place + 1]))
            if name == "refuse" and len(arguments) > 3:  # of a column's cells: their fault, and the remedy
                faults, remedies = (function.says(one) for one in arguments[2:4])
                found["messages"] |= {f'"{{}}" in column "{{}}" {fault} ({{}} in all).' for fault in faults}
                found["messages"] |= set(remedies)
    found["counts"] = {noun for noun in found["counts"] if "{}" not in noun} | {*GRAINS}
    for template in templates().values():
        for call in template.find_all(nodes.Call):
            if (name := getattr(call.node, "name", "")) in ("_", "counted"):
                said = call.args[name == "counted"]
                found["text" if name == "_" else "counts"].add(getattr(said, "value", ""))
    settings = [name for names in FIELDS.values() for name in names]
    found["messages"] |= {OPTIONS[name][2] for name in settings}
    found["words"] |= {*settings, *CLASSES, *MONTHS, *BOUND}
    worded = {table: [text for text in texts if re.search("[a-zA-Z]{2}", text)] for table, texts in found.items()}
    return {table: {re.sub(r"(\{\})+", "{}", text) for text in texts} for table, texts in worded.items()}


@pytest.mark.parametrize("table", ["text", "messages", "counts", "words"])
def test_nothing_lacks_a_translation(table):
    assert len(wanted()[table]) > 20
    assert sorted(wanted()[table] - CHINESE[table].keys()) == [], "add these to language/zh.toml"


def test_no_template_has_text_that_is_not_marked():
    for path in templates():
        bare = re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", "", path.read_text("utf-8"))
        shown = re.sub(r"(?s)<(script|style).*?</\1>|<.*?>", " ", bare)
        shown += " ".join(re.findall(r'(?:title|placeholder|aria-label|alt)="(.*?)"', bare))
        assert set(re.findall("[a-zA-Z]{2,}", shown)) <= {"forestock", "Excel", "CSV"}, path.name


@pytest.mark.parametrize("table", ["text", "messages"])
def test_a_translation_keeps_every_value(table):
    with speaking("zh"):
        for english in CHINESE[table]:
            values = [f"<{number}>" for number in range(english.count("{}"))]
            said = t(english, *values) if table == "text" else translated(english.format(*values))
            assert all(value in said for value in values), english
            assert re.search(r"[^\x00-\x7f]", said), english


def test_real_notes_come_out_in_chinese_and_keep_the_users_labels():
    # Products that are named like our own words must not be translated.
    sales = sales_of(
        {"day": np.r_[poisson(20, 99), 900], "new": [5, 6], "regular": np.r_[poisson(9, 50), -30, poisson(9, 49)]}
    )
    notes = forestock.forecast(sales, horizon=7, model="ets", country="CN").notes
    with speaking("zh-CN"):
        said = {note.topic: translated(note.text) for note in notes}

    assert said["horizon"] == "预测未来 7 天。"
    assert said["short"].endswith("：new。") and said["returns"].endswith("：regular。")
    ours = set(re.findall("[a-zA-Z]{2,}", " ".join(said.values())))
    assert ours <= {"day", "new", "regular", "product", "date", "quantity", "CN"}
    assert translated(notes[0].text) == notes[0].text


def test_an_unknown_language_is_refused():
    with pytest.raises(forestock.InputError, match="Choose from: en, zh"), speaking("fr"):
        pass
