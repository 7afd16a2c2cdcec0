"""Numbers and settings as people type them: 95%, 0,95 and 1 250 are all understood."""

import math
import re
from typing import Any

from forestock.app.fields import label_of
from forestock.messages import InputError, Text
from forestock.options import Duration
from forestock.orders.settings import OrderSettings
from forestock.workspace import settings

LARGEST_NUMBER = 1e15
LONGEST_QUOTE = 40  # characters of a bad value that an error repeats


def typed_number(written: str) -> float:
    """A point is a decimal point, as on our pages. So is a comma, unless it may be setting off thousands."""
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", written.strip()).replace("−", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        plain, decimal = text.replace(",", ""), text.replace(",", ".").rstrip("0").rstrip(".")
        cause = Text('"{value}" could be {plain} or {decimal}.', value=written, plain=plain, decimal=decimal)
        raise InputError(cause, Text("Write it as 1250 or 12.5."))
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+,\d*", text):
        text = text.replace(".", "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if math.isnan(value) or abs(value) >= LARGEST_NUMBER:
        cause = Text('"{value}" is not a number.', value=written[:LONGEST_QUOTE])
        raise InputError(cause, Text("Write it as 1250 or 12.5."))
    return value


def typed_setting(name: str, written: str) -> Any:
    """The value for forestock.toml, or None for an empty field. One that no run could use is refused at once."""
    if not written:
        return None
    kind = settings.OPTIONS[name][0]
    value: Any = written
    try:
        if name == "service_level" and written.endswith(("%", "％")):
            value = round(typed_number(written[:-1]) / 100, 9)
        elif kind in (int, float) or (kind is Duration and not re.search(r"[^\W\d]", written)):
            value = typed_number(written)
        value = settings.checked(name, value)
    except InputError as error:  # named by its field, and not by a line of the file
        raise InputError(error.cause, error.remedy, label_of(name)) from None
    one: Any = {name: value}
    OrderSettings.of(one)
    return value
