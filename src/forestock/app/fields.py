"""The Start page's uploads and fields. Each has the name of the setting that it sets."""

from forestock.demand.reading.overlaps import MEANINGS
from forestock.language import t
from forestock.options import PRESETS
from forestock.tables.calendar import GRAINS
from forestock.views.page import heading

UPLOADS = ("sales", "stock", "open_orders", "shipments", "drivers", "attributes")

# No setting that names a file is a field: a page cannot point the workspace at a path.
_FORMAT = ("encoding", "sheet", "rows", "decimal", "date_format", "timezone")
_READING = ("first_date", "overlap", "rename", "drop_undated", "skip")
_CONSTRAINTS = ("pack_size", "min_order", "capacity", "shelf_life", "delivery_days", "unit_cost", "supplier_minimum")
FIELD_GROUPS = {
    "sales": ("date", "quantity", "keys", "every", "absent", "country", "horizon", "known"),
    "orders": ("lead_time", "review", "service_level", "holding_cost", "shortage_cost", "budget"),
    "more": (*_FORMAT, *_READING, "preset", "model", "memory", "open_status", "backorders", *_CONSTRAINTS),
}
FIELDS = tuple(name for group in FIELD_GROUPS.values() for name in group)

# The fields that are menus.
CHOICES = {
    "overlap": MEANINGS,
    "every": tuple(GRAINS),
    "absent": ("zero", "unknown"),
    "preset": PRESETS,
    "decimal": (".", ","),
    "drop_undated": ("true",),
    "backorders": ("true",),
}


def label_of(name: str) -> str:
    """What a field or an upload is called on the page, in the language being spoken."""
    labels = {
        "sales": t("Sales"),
        "stock": t("Stock"),
        "open_orders": t("Open orders"),
        "shipments": t("Deliveries"),
        "drivers": t("Drivers"),
        "attributes": t("Attributes"),
        "date": t("Date column"),
        "quantity": t("Quantity column"),
        "keys": t("Key columns"),
        "every": t("Period"),
        "absent": t("Missing rows"),
        "known": t("Known ahead"),
        "review": t("Review period"),
        "skip": t("Cleaning to skip"),
        "rows": t("Rows to read"),
        "drop_undated": t("Leave out undated rows"),
        "overlap": t("Overlapping files"),
        "rename": t("Rename columns"),
        "open_status": t("Open statuses"),
        "backorders": t("Backorders"),
        "memory": t("Memory"),
        "rounds": t("Rounds of orders"),
    }
    return labels.get(name) or heading(name)
