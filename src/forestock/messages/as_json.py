"""Messages as they are stored. The names in here are part of the stored formats."""

from typing import Any

from forestock.messages.errors import InputError
from forestock.messages.notes import Note
from forestock.messages.text import Count, Flag, Names, Span, Term, Text, Total, verbatim


def text_to_json(value: Any) -> Any:
    """A text, or any of its values."""
    match value:
        case Text(template, values):
            return {"template": template, "values": {name: text_to_json(one) for name, one in values}}
        case Count(number, noun):
            return {"count": number, "noun": noun}
        case Span(periods, every):
            return {"span": periods, "every": every}
        case Total(amount):
            return {"total": amount}
        case Names(names, unnamed, shown):
            return {"names": [text_to_json(name) for name in names], "unnamed": unnamed, "shown": shown}
        case Term(word):
            return {"term": word}
        case Flag(option):
            return {"flag": option}
    return value


def text_from_json(data: Any) -> Text:
    """Version 1 of the workspace stored finished English, which stays as it is."""
    if isinstance(data, str):
        return verbatim(data)
    return Text(data["template"], **{name: _value_from_json(one) for name, one in data["values"].items()})


def _value_from_json(data: Any) -> Any:
    match data:
        case {"template": _}:
            return text_from_json(data)
        case {"count": number, "noun": noun}:
            return Count(number, noun)
        case {"span": periods, "every": every}:
            return Span(periods, every)
        case {"total": amount}:
            return Total(amount)
        case {"names": names, "unnamed": unnamed, "shown": shown}:
            return Names(tuple(map(_value_from_json, names)), unnamed, shown)
        case {"term": word}:
            return Term(word)
        case {"flag": option}:
            return Flag(option)
    return data


def note_to_json(note: Note) -> dict[str, Any]:
    """Without its rows."""
    return {"topic": note.topic, "text": text_to_json(note.message), "flag": note.flag}


def note_from_json(data: Any) -> Note:
    """Version 1 of a run's manifest has the three as a list."""
    topic, text, flag = data if isinstance(data, list) else (data["topic"], data["text"], data["flag"])
    return Note(topic, text_from_json(text), flag)


def error_to_json(error: InputError) -> list[Any]:
    return [text_to_json(error.cause), text_to_json(error.remedy), str(error.file or ""), error.row or ""]


def error_from_json(data: list[Any]) -> InputError:
    cause, remedy, file, row = data
    return InputError(text_from_json(cause), text_from_json(remedy), file or None, int(row) if row else None)
