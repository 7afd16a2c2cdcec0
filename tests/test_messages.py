"""Notes are data: they add up, survive being stored, and leave the user's text alone."""

import json

from forestock.language import speaking, translated
from forestock.messages import Flag, Note, Term, Text, add_up, count, some, span, total
from forestock.messages.as_json import note_from_json, note_to_json


def returns(rows, names, days=28):
    template = "{rows} in {days}, by {units:+,.0f}: {series}."
    values = {"rows": count(rows, "return"), "days": span(days, "day"), "units": total(-300 * rows)}
    return Note("returns", Text(template, series=some(names, total=rows, most=3), **values))


def test_counts_totals_and_names_add_up_and_lengths_of_time_do_not():
    (note,) = add_up([[returns(1, "a")], [], [returns(4, "bcde")], [returns(500, "fgh")]])
    assert note.text == "505 returns in 28 days, by -151,500: a, b, c and 502 more."


def test_notes_that_differ_in_anything_else_stay_apart():
    columns = Note("columns", Text("Not used: {names}.", names=some("ab")))
    notes = add_up([[returns(1, "a"), columns], [columns, returns(2, "bc", days=7)]])
    assert [note.text for note in notes] == [
        "1 return in 28 days, by -300: a.",
        "Not used: a, b.",
        "2 returns in 7 days, by -600: b, c.",
    ]


def test_a_stored_note_is_the_same_note():
    inner = returns(5, "abcde").message
    note = Note("x", Text("{a} {b} {c} {d:.1f}", a=inner, b=Term("week"), c=Flag("lead_time"), d=0.25), "--x")
    assert note_from_json(json.loads(json.dumps(note_to_json(note)))) == note


def test_only_our_own_flags_are_renamed():
    text = Text("Give --review or {flag} for {name}.", flag=Flag("lead_time"), name="--review {x}")
    with speaking("en", name_flag=lambda flag: f"<{flag[2:]}>"):
        assert translated(text) == "Give <review> or <lead-time> for --review {x}."
