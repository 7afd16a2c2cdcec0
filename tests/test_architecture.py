"""Imports point one way."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "forestock"
# A part may import those on earlier lines. Parts that share a line know nothing of each other, unless joined by +.
LAYERS = """
    messages
    options resources extras language
    arrays
    tables scores stored training
    folders
    demand transit graph
    orders scale
    jobs+views
    workspace
    app demo
    jobs/workspace
    jobs/demo+cli
    __init__ __main__
"""
PLACES = {
    part: (depth, group)
    for depth, line in enumerate(LAYERS.split("\n"))
    for group in line.split()
    for part in group.split("+")
}


def part_of(module):
    return "/".join(module[:2]) if "/".join(module[:2]) in PLACES else module[0]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("part", PLACES)
def test_imports_point_down(part):
    files = [file for file in SOURCE.rglob("*.py") if part_of(file.relative_to(SOURCE).with_suffix("").parts) == part]
    assert files
    for file in files:
        for package, *module in imports(file):
            if package == "forestock":
                theirs = PLACES[part_of(module)]
                assert theirs == PLACES[part] or theirs[0] < PLACES[part][0], f"{file} imports {'.'.join(module)}"


def test_every_part_has_its_place():
    assert {path.stem for path in SOURCE.iterdir() if path.suffix == ".py" or any(path.glob("*.py"))} <= set(PLACES)
