"""URL#table and URL#SELECT …, taken apart. What is shown of an address never holds its password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeGuard
from urllib.parse import parse_qsl, unquote

from forestock.messages import InputError, Text

SCHEME = r"(?P<scheme>[a-zA-Z][\w+]+)://"
_END = r"(?:\?(?P<options>[^#]*))?(?:#(?P<target>.*))?"
_HOST = r"(?P<host>\[[^\]]*\]|[^:/@#?]*)(?::(?P<port>\d+))?"
_FORMS = (
    rf"{SCHEME}/(?P<database>[^#?]*){_END}",  # a file, or a server on this machine's own socket
    rf"{SCHEME}{_HOST}/(?P<database>[^#?@]*){_END}",
    # People leave a password's @, / and # as they are, so it reaches as far as it must for the rest to fit.
    rf"{SCHEME}(?P<user>[^:/#]*?)(?::(?P<password>.*?))?@{_HOST}(?:/(?P<database>[^#?@]*))?{_END}",
)
_QUERY = re.compile(r"(?is)(\s|\(|--[^\n]*\n|/\*.*?\*/)*(select|with|from|values)[\s(*]")
_NAME = r'"(?:[^"]|"")+"|[^."]+'
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_BACKENDS = {"postgres": "postgresql", "mariadb": "mysql"}  # other names for the same
FILES = ("sqlite", "duckdb")
SHOWN_OF_A_QUERY = 40  # characters


def is_address(source: object) -> TypeGuard[str]:
    return isinstance(source, str) and re.match(SCHEME, source) is not None


def shown(place: object) -> str:
    """A path as it is, and an address without its password."""
    return str(Address.of(place) if is_address(place) else place)


@dataclass(frozen=True, repr=False)
class Address:
    scheme: str
    user: str | None
    password: str | None  # as written, which may be ${VARIABLE}
    host: str | None
    port: int | None
    database: str  # its name, or its file
    options: dict[str, str] = field(compare=False)  # the driver's, which may hold secrets too
    target: str  # a table's name, or a query
    may_replace: bool  # a table that forestock did not write
    recent: str  # how many days a workspace fetches again, "all", or "" for the usual

    @staticmethod
    def of(text: str) -> Address:
        found = next(filter(None, (re.fullmatch(form, text, re.DOTALL) for form in _FORMS)), None)
        if found is None or not (found["target"] or "").strip():
            # The text is not quoted, since there is no telling which part of it is a password.
            raise InputError(
                Text("The address names no table in a database."),
                Text("Write it as postgresql://user@host/database#table, sqlite:///shop.db#table or URL#SELECT …"),
            )
        parts = {name: unquote(part) for name, part in found.groupdict().items() if part}
        options = dict(parse_qsl(found["options"] or ""))
        may_replace = options.pop("replace", "").lower() in ("yes", "true", "1")
        recent = options.pop("recent", "")
        if not re.fullmatch(r"[0-9]{0,4}|all", recent):
            raise InputError(Text("The address has no usable recent."), Text("Write ?recent=60 or ?recent=all."))
        return Address(
            scheme=parts["scheme"].lower(),
            user=parts.get("user"),
            password=parts.get("password"),
            host=parts.get("host"),
            port=int(parts["port"]) if "port" in parts else None,
            database=parts.get("database", ""),
            options=options,
            target=found["target"].strip(),
            may_replace=may_replace,
            recent=recent,
        )

    def __repr__(self) -> str:
        user = f"{self.user}@" if self.user else ""
        port = f":{self.port}" if self.port else ""
        target = " ".join(self.target.split())
        if self.is_query and len(target) > SHOWN_OF_A_QUERY:
            target = f"{target[:SHOWN_OF_A_QUERY]}…"
        return f"{self.scheme}://{user}{self.host or ''}{port}/{self.database}#{target}"

    @property
    def backend(self) -> str:
        """The kind of database, whatever its driver."""
        name = self.scheme.partition("+")[0]
        return _BACKENDS.get(name, name)

    @property
    def file(self) -> Path | None:
        return Path(self.database).expanduser().resolve() if self.backend in FILES else None

    @property
    def is_query(self) -> bool:
        return _QUERY.match(self.target) is not None

    @property
    def query(self) -> str:
        return re.sub(r";(\s|--[^\n']*$)*$", "", self.target)

    @property
    def table(self) -> tuple[str | None, str]:
        """Its schema, if one is named, and its name. A name with a point in it stands in double quotes."""
        found = re.fullmatch(rf"(?:({_NAME})\.)?({_NAME})", self.target)
        if found is None:
            return None, self.target
        schema, name = found.groups()
        return schema and _unquoted(schema), _unquoted(name)

    def involves(self, output: Address) -> bool:
        """Whether this may be the output's table, or a query of it. A host has many names, so none is compared."""
        if (self.backend, self.file or self.database) != (output.backend, output.file or output.database):
            return False
        schema, name = output.table
        if self.is_query:
            pattern = rf"""(?i)(\bfrom|\bjoin|,)[\s(]*(\S+\.)?["`\[]?{re.escape(name)}(?!\w)"""
            return re.search(pattern, self.query) is not None
        own_schema, own_name = self.table
        is_elsewhere = schema and own_schema and schema.casefold() != own_schema.casefold()
        return own_name.casefold() == name.casefold() and not is_elsewhere

    def from_environment(self, text: str) -> str:
        """With each ${VARIABLE} filled in."""
        for name in _VARIABLE.findall(text):
            if name not in os.environ:
                cause = Text("The environment has no variable {name}.", name=name)
                raise InputError(cause, Text("Set it before you start forestock."), str(self))
        return _VARIABLE.sub(lambda found: os.environ[found[1]], text)

    def holds_secret(self) -> bool:
        """Whether a password or a token is written out in it."""
        secrets = [value for name, value in self.options.items() if re.search("(?i)pass|pwd|token|secret", name)]
        secrets += re.findall(r"(?i)(?:pwd|password)=([^;]*)", ";".join(self.options.values()))
        return any(not _VARIABLE.fullmatch(secret) for secret in filter(None, [self.password, *secrets]))


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
