"""A workspace is a folder: its settings, its runs, and what its planners decided."""

from dataclasses import dataclass
from pathlib import Path

from forestock.messages import InputError, Note

SETTINGS = "forestock.toml"
NOTICE = "SYNTHETIC.txt"  # in a folder that has it, every page says that the data is not real


@dataclass(frozen=True)
class Workspace:
    folder: Path  # absolute

    @property
    def settings(self) -> Path:
        return self.folder / SETTINGS

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    @property
    def uploads(self) -> Path:
        return self.folder / "uploads"

    @property
    def decisions(self) -> Path:
        return self.folder / "decisions.sqlite"

    @property
    def backups(self) -> Path:
        return self.folder / "backups"

    @property
    def scratch(self) -> Path:
        """Locks, progress, and results that can be made again."""
        (path := self.folder / ".forestock").mkdir(exist_ok=True)
        return path

    def shortened(self, text: object) -> str:
        """With the workspace's files named as the settings name them."""
        return str(text).replace(str(self.folder / "_")[:-1], "")

    def shortened_note(self, note: Note) -> Note:
        return Note(note.topic, note.message.with_strings(self.shortened), note.flag)

    def shortened_error(self, error: InputError) -> InputError:
        cause = error.cause.with_strings(self.shortened)
        remedy = error.remedy.with_strings(self.shortened)
        return InputError(cause, remedy, self.shortened(error.file or ""), error.row)
