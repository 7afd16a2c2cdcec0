"""The command line. Each command is a thin shell around the Python function of the same name."""

import atexit
import gc
import os
import sys
from importlib import util

from forestock import resources
from forestock.cli.parser import build_parser, run_command
from forestock.extras import explaining_lightgbm
from forestock.messages import InputError


def program() -> None:
    """`main` as a process. Taking the interpreter apart would add a twentieth to a small job, so that is left out."""
    codes: list[int] = []
    atexit.register(lambda: os._exit(codes[0]) if codes else None)  # the first to be registered runs last
    codes.append(main())


def main(arguments: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):  # a console that cannot show a product's name must not end the job
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    parsed = build_parser().parse_args(arguments)
    if getattr(parsed, "threads", 0) > 0:  # polars and OpenMP count their threads when they are imported
        os.environ |= dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS"), str(parsed.threads))
    try:
        with explaining_lightgbm():
            _start_quickly(parsed.command != "graph")
            run_command(parsed)
        sys.stdout.flush()
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except MemoryError:
        print(
            "The job ran out of memory.\nUse fewer --keys, a longer period with --every, or part of the file.",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _start_quickly(trees: bool) -> None:
    """Savings that only a process of our own may make."""
    gc.disable()  # the work is in arrays, which need no collector
    resources.start_blas_with_one_thread()
    # LightGBM imports scikit-learn and pandas if it finds them, which takes a second.
    hidden = [name for name in ("sklearn", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        if trees:
            _put_off("f2py", "testing")
            import lightgbm  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]
    gc.freeze()


def _put_off(*parts: str) -> None:
    """scipy asks numpy for all of its parts, which imports them. These now wait until they are used."""
    import numpy

    for name in parts:
        if f"numpy.{name}" not in sys.modules and (spec := util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            vars(numpy)[name] = sys.modules[spec.name] = util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])
