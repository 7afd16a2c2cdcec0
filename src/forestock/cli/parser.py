"""The flags of each command, built from the options that its Python function takes."""

import argparse
from importlib import import_module
from typing import Any, NoReturn, get_args

from forestock import options
from forestock.messages.errors import without_passwords
from forestock.options import graph, orders, transit, workspace

Command = tuple[str, str, type]  # what it does, what it is given, and its options

COMMANDS: dict[str, Command] = {
    "forecast": ("Forecast demand for each series and period, with ranges.", "SALES", options.ForecastOptions),
    "backtest": ("Score models on past cutoffs, beside seasonal naive.", "SALES", options.BacktestOptions),
    "inspect": ("Show what was read and assumed, and describe each series.", "SALES", options.InspectOptions),
    "explain": ("Split a forecast into baseline, season, price and the rest.", "SALES", options.ExplainOptions),
    "what-if": ("Show what a changed price or promotion plan would do.", "SALES", options.WhatIfOptions),
    "plan": ("Say how much to order today, and why.", "SALES", orders.PlanOptions),
    "replay": ("Show what the orders would have cost in the past, beside two rules.", "SALES", orders.ReplayOptions),
    "init": ("Draft forestock.toml from the files in a folder.", "DIR", workspace.InitOptions),
    "run": ("Make a workspace's next run: forecast, lead times and orders.", "DIR", workspace.RunOptions),
    "serve": ("Open a workspace in the planner's web app.", "DIR", workspace.ServeOptions),
    "account": ("Say who may log in to a workspace's web app, and in which role.", "DIR", workspace.AccountOptions),
}
GRAPH: dict[str, Command] = {
    "build": ("Build the graph from a transaction log and other tables.", "TRANSACTIONS", graph.BuildOptions),
    "query": ("Ask the graph a ready question or one in Cypher, or draw an entity.", "GRAPH", graph.QueryOptions),
    "embed": ("Learn a vector for each node, with GATNE.", "GRAPH", graph.EmbedOptions),
    "similar": ("List a node's nearest neighbours.", "VECTORS", graph.SimilarOptions),
    "export": ("Write the graph for ArangoDB, or as CSV.", "GRAPH", graph.ExportOptions),
}
TRANSIT: dict[str, Command] = {
    "fit": ("Learn travel and lead times from a shipment log.", "LEGS", transit.FitOptions),
    "predict": ("Say when shipments will arrive, as a distribution.", "NEW", transit.PredictOptions),
    "backtest": ("Score travel-time models on the log's latest shipments.", "LEGS", transit.BacktestOptions),
}
FAMILIES = {
    "graph": ("The retail knowledge graph and its vectors.", GRAPH),
    "transit": ("Travel and lead times.", TRANSIT),
}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "SALES": {"nargs": "+", "help": "CSV, Excel or Parquet: files, a folder or a glob; or a database's URL#TABLE"},
    "DIR": {"nargs": "?", "default": ".", "help": "the workspace (default: this folder)"},
    "TRANSACTIONS": {"nargs": "*", "default": []},
}
GROUPS = (
    orders.Ordering,
    orders.Terms,
    options.Fitting,
    options.Choosing,
    options.Modelling,
    options.Reading,
    options.Files,
    options.Machine,
    options.Clustered,
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = without_passwords(message)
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
        "source", nargs="?", default="forestock-demo", metavar="DIR"
    )
    _add_commands(commands, COMMANDS)
    for name, (text, actions) in FAMILIES.items():
        family = commands.add_parser(name, help=text, description=text)
        _add_commands(family.add_subparsers(dest="action", required=True, metavar="ACTION"), actions)
    return parser


def run_command(parsed: argparse.Namespace) -> None:
    """Each command has a module of its name in this package, with a function for each action or else one called run."""
    options = dict(vars(parsed))
    module = import_module(f"forestock.cli.{options.pop('command').replace('-', '_')}")
    getattr(module, options.pop("action", "run"))(options.pop("source"), **options)


def _add_commands(parent: Any, commands: dict[str, Command]) -> None:
    for name, (text, argument, kind) in commands.items():
        command = parent.add_parser(
            name,
            help=text,
            description=text,
            usage=f"%(prog)s {argument} [options]",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        command.add_argument("source", metavar=argument, **ARGUMENTS.get(argument, {}))
        _add_options(command, kind)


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
