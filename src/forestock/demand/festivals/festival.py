"""An occasion that comes again, with the days around it on which it moves sales."""

from dataclasses import dataclass

from forestock.stored import stored_as
from forestock.tables.calendar import Times


@stored_as(name="name", days="days", before="before", after="after", lasts="lasts")
@dataclass(frozen=True, eq=False)
class Festival:
    name: str
    days: Times  # the first day of each occurrence
    before: int  # days of run-up
    after: int  # days that it and the recovery last, after its first
    lasts: int = 1

    def covers(self, other: Festival) -> bool:
        """Whether the other always falls on the same day within its reach, as Black Friday does after Thanksgiving."""
        if len(self.days) != len(other.days):
            return False
        offsets = set((other.days - self.days).astype(int).tolist())
        return len(offsets) == 1 and -self.before <= offsets.pop() <= self.after
