"""The flags of each command, built from the options that its Python function takes."""

import argparse
from typing import Any, NoReturn, get_args

from forestock import options

COMMANDS: dict[str, tuple[str, type]] = {
    "forecast": ("Forecast demand for each series and period, with ranges.", options.ForecastOptions),
    "backtest": ("Score models on past cutoffs, beside seasonal naive.", options.BacktestOptions),
    "inspect": ("Show what was read and assumed, and describe each series.", options.InspectOptions),
    "explain": ("Split a forecast into baseline, season, price, promotion and the rest.", options.ExplainOptions),
    "what-if": ("Show what a changed price or promotion plan would do.", options.WhatIfOptions),
}
GRAPH_COMMANDS: dict[str, tuple[str, str, type]] = {
    "build": (
        "Build the knowledge graph from a transaction log and other tables.",
        "TRANSACTIONS",
        options.BuildOptions,
    ),
    "query": ("Ask the graph a ready question or one in Cypher, or draw an entity.", "GRAPH", options.QueryOptions),
    "embed": ("Learn a vector for each node, with GATNE.", "GRAPH", options.EmbedOptions),
    "similar": ("List a node's nearest neighbours.", "VECTORS", options.SimilarOptions),
    "export": ("Write the graph for ArangoDB, or as CSV.", "GRAPH", options.ExportOptions),
}
GROUPS = (options.Fitting, options.Modelling, options.Reading, options.Files)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{message[0].upper()}{message[1:]}.\nSee {self.prog} --help.\n")


class Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("forestock", version("forestock"))
        parser.exit()


def build_parser() -> Parser:
    parser = Parser("forestock", description="What will sell, as a distribution. Start with: forestock demo")
    parser.add_argument(
        "--version", action=Version, nargs=0, default=argparse.SUPPRESS, help="show the version and exit"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    text = "Write a synthetic chain of fuel stations, and run every job on it."
    commands.add_parser("demo", help=text, description=text).add_argument(
        "folder", nargs="?", default="forestock-demo", metavar="DIR"
    )
    for name, (text, kind) in COMMANDS.items():
        usage = f"forestock {name} SALES [options]"
        command = commands.add_parser(
            name, help=text, description=text, usage=usage, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        command.add_argument(
            "sales", metavar="SALES", nargs="+", help="CSV, Excel or Parquet: files, a folder or a glob"
        )
        _add_options(command, kind)
    text = "The retail knowledge graph and its vectors."
    actions = commands.add_parser("graph", help=text, description=text).add_subparsers(
        dest="action", required=True, metavar="ACTION"
    )
    for name, (text, source, kind) in GRAPH_COMMANDS.items():
        command = actions.add_parser(
            name, help=text, description=text, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        command.add_argument("source", metavar=source, nargs="*" if name == "build" else None, default=[])
        _add_options(command, kind)
    return parser


def _add_options(command: argparse.ArgumentParser, kind: type) -> None:
    groups = {
        owner: command.add_argument_group(owner.__doc__)
        for owner in (kind, *GROUPS)
        if owner.__annotations__.keys() <= kind.__annotations__.keys()
    }
    for name, hint in kind.__annotations__.items():
        type_, metavar, text = get_args(hint)
        group = groups[next(owner for owner in reversed(groups) if name in owner.__annotations__)]
        flag, text = f"--{name.replace('_', '-')}", text.replace("%", "%%")
        if type_ is bool:
            group.add_argument(flag, action="store_true", help=text)
        else:
            action = "append" if type_ is options.Sources else "store"
            group.add_argument(
                flag, action=action, type=type_ if type_ in (int, float) else str, metavar=metavar, help=text
            )
