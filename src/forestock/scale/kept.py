"""What one stage leaves for the next. A small job holds it in memory, and a large one keeps it in a file.

A kept value is cheap to pass to a task, even on another machine. The task opens it when it needs it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from forestock.stored import mapped


class Kept[Value](ABC):
    @abstractmethod
    def open(self) -> Value: ...

    def then[Other](self, change: Callable[[Value], Other]) -> Kept[Other]:
        """The value as `change` makes it."""
        return _Changed(self, change)

    def pinned(self) -> Kept[Value]:
        """The same value, in a form that outlives the job's folder."""
        return self


@dataclass(frozen=True)
class Held[Value](Kept[Value]):
    value: Value

    def open(self) -> Value:
        return self.value

    def then[Other](self, change: Callable[[Value], Other]) -> Kept[Other]:
        return Held(change(self.value))


@dataclass(frozen=True)
class Computed[Value](Kept[Value]):
    """Made again each time that it is opened, so that it takes no memory in between."""

    compute: Callable[[], Value]

    def open(self) -> Value:
        return self.compute()


@dataclass(frozen=True)
class InFile[Value](Kept[Value]):
    """Its arrays are mapped anew each time, so that what one task has touched is let go when that task ends."""

    file: Path
    kind: type[Value]

    def open(self) -> Value:
        return mapped.decode(mapped.map_file(self.file), self.kind)

    def pinned(self) -> Kept[Value]:
        """A mapped file stays readable after it is removed."""
        key = self.file, self.file.stat().st_mtime_ns
        content = _MAPS.get(key)
        if content is None:
            content = _MAPS[key] = mapped.map_file(self.file)
        return Computed(lambda: mapped.decode(content, self.kind))


# Each map holds a file open, and a process may have only so many.
_MAPS: WeakValueDictionary[tuple[Path, int], mapped.Bytes] = WeakValueDictionary()


@dataclass(frozen=True)
class _Changed[Value, Other](Kept[Other]):
    source: Kept[Value]
    change: Callable[[Value], Other]

    def open(self) -> Other:
        return self.change(self.source.open())

    def pinned(self) -> Kept[Other]:
        return _Changed(self.source.pinned(), self.change)
