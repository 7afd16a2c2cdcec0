"""What forestock keeps on disk: JSON, safetensors, Parquet and trees as text, in versioned folders. No pickle."""

from forestock.stored.records import stored_as

__all__ = ["stored_as"]
