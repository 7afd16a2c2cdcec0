"""The settings of the five graph jobs. Each `of` checks all that can be checked before a table is read."""

from dataclasses import dataclass
from datetime import date

from forestock.graph.questions import QUESTIONS, Question
from forestock.graph.recipes import RECIPES
from forestock.graph.schema import LOG, Schema, read_schema
from forestock.messages import Flag, InputError, Text, unknown
from forestock.options import File, names, pairs
from forestock.options.graph import BuildOptions, EmbedOptions, ExportOptions, QueryOptions, SimilarOptions
from forestock.tables import Dialect, Source

_FOR_TRAINING = {"dimensions", "epochs", "sample", "meta_paths"}
DEFAULT_DIMENSIONS = 200
MOST_DIMENSIONS = 2048
MOST_EPOCHS = 1000
DEFAULT_TOP = 10
EXPORT_FORMATS = ("arango", "csv")


@dataclass(frozen=True)
class BuildSettings:
    schema: Schema
    tables: dict[str, Source]  # by their names in the schema
    dialect: Dialect  # of the main table
    until: date | None
    out: File | None

    @staticmethod
    def of(transactions: Source, options: BuildOptions) -> BuildSettings:
        schema = read_schema(options.get("schema"))
        tables = _name_tables(transactions, options)
        for name in tables:
            if name not in schema.tables:
                raise unknown("table in the schema", name, schema.tables)
        return BuildSettings(
            schema=schema,
            tables=tables,
            dialect=Dialect.of(options),
            until=_parse_until(options["until"]) if "until" in options else None,
            out=options.get("out"),
        )


def _name_tables(transactions: Source, options: BuildOptions) -> dict[str, Source]:
    is_empty_list = isinstance(transactions, list) and not transactions  # a command line without a log gives one
    tables = {} if transactions is None or is_empty_list else {LOG: transactions}
    tables |= {name: source for name, source in options.items() if name in ("products", "stations", "users", "cards")}
    return tables | pairs(options.get("table"))


def _parse_until(value: object) -> date:
    """From a date, a time or their text."""
    try:
        return date.fromisoformat(str(value)[: len("2025-12-31")])
    except ValueError:
        cause = Text('"{value}" is not a date.', value=str(value))
        raise InputError(cause, Text("Write --until as 2025-12-31.")) from None


@dataclass(frozen=True)
class QuerySettings:
    """With neither Cypher nor a question, the answer is the neighbours of the entity that it is about."""

    cypher: str | None
    parameters: dict[str, object]  # of the Cypher
    question: Question | None
    about: str | None  # KIND:ID; for a question, the id alone will do
    out: File | None
    report: File | None

    @staticmethod
    def of(options: QueryOptions) -> QuerySettings:
        cypher = options.get("cypher")
        asked = options.get("ask")
        about = options.get("about")
        asks_twice = cypher is not None and bool(asked)
        asks_nothing = cypher is None and not asked and about is None
        if asks_twice or asks_nothing:
            raise InputError(
                Text("Ask one thing."), Text("Give --cypher QUERY, or --ask QUESTION --about ID, or --about KIND:ID.")
            )
        if asked and asked not in QUESTIONS:
            raise unknown("question", asked, QUESTIONS)
        if about is None and (asked or "report" in options):
            raise InputError(Text("No entity is named."), Text("Name it with --about, such as --about Product:95."))
        return QuerySettings(
            cypher=cypher,
            parameters=pairs(options.get("param")),
            question=QUESTIONS[asked] if asked else None,
            about=about,
            out=options.get("out"),
            report=options.get("report"),
        )


@dataclass(frozen=True)
class EmbedSettings:
    """What is None or empty is chosen by the graph's schema or size, or by the model."""

    model: str | None
    kinds: tuple[str, ...]  # of the nodes that get vectors, as the user spelt them
    meta_paths: tuple[tuple[str, ...], ...]  # likewise
    dimensions: int
    epochs: float | None
    sample: float | None  # the share of the nodes to train on
    device: str | None
    seed: int
    valid: Source | None  # held-out edges
    dialect: Dialect  # of the main table
    save: File | None
    load: File | None
    out: File | None

    @staticmethod
    def of(options: EmbedOptions) -> EmbedSettings:
        if "load" in options and (idle := options.keys() & _FOR_TRAINING):
            cause = Text("--load uses a fitted model as it is, so {flag} has nothing to do.", flag=Flag(min(idle)))
            raise InputError(cause, Text("Leave one of the two out."))
        settings = EmbedSettings(
            model=options.get("model"),
            kinds=tuple(names(options.get("nodes"))),
            meta_paths=tuple(tuple(path.split("-")) for path in names(options.get("meta_paths"))),
            dimensions=options.get("dimensions", DEFAULT_DIMENSIONS),
            epochs=options.get("epochs"),
            sample=options.get("sample"),
            device=options.get("device"),
            seed=options.get("seed", 0),
            valid=options.get("valid"),
            dialect=Dialect.of(options),
            save=options.get("save"),
            load=options.get("load"),
            out=options.get("out"),
        )
        settings.check()
        return settings

    def check(self) -> None:
        if self.model is not None and self.model not in RECIPES:
            raise unknown("model", self.model, RECIPES)
        if not 2 <= self.dimensions <= MOST_DIMENSIONS:
            remedy = Text("Give it a whole number from 2 to {most:,}.", most=MOST_DIMENSIONS)
            raise _out_of_range("dimensions", self.dimensions, remedy)
        if self.sample is not None and not 0 < self.sample <= 1:
            raise _out_of_range("sample", self.sample, Text("Give it a share above 0 and up to 1, such as 0.1."))
        if self.epochs is not None and not 0 < self.epochs <= MOST_EPOCHS:
            remedy = Text("Give it a number above 0 and up to {most:,}.", most=MOST_EPOCHS)
            raise _out_of_range("epochs", self.epochs, remedy)
        if self.seed < 0:
            raise _out_of_range("seed", self.seed, Text("Give it a whole number from 0."))


def _out_of_range(option: str, value: float, remedy: Text) -> InputError:
    return InputError(Text("{value} is out of range for {flag}.", value=value, flag=Flag(option)), remedy)


@dataclass(frozen=True)
class SimilarSettings:
    about: str  # KIND:ID, or the id alone
    top: int
    out: File | None

    @staticmethod
    def of(options: SimilarOptions) -> SimilarSettings:
        return SimilarSettings(
            about=options.get("about", ""), top=max(options.get("top", DEFAULT_TOP), 0), out=options.get("out")
        )


@dataclass(frozen=True)
class ExportSettings:
    format: str
    out: File

    @staticmethod
    def of(options: ExportOptions) -> ExportSettings:
        settings = ExportSettings(format=options.get("format", "arango"), out=options.get("out", "export"))
        if settings.format not in EXPORT_FORMATS:
            raise unknown("format", settings.format, EXPORT_FORMATS)
        return settings
