"""The door that all jobs share. Past it there are only frozen settings."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from typing import Any, cast
from uuid import uuid4

from forestock import language, resources
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, Progress
from forestock.notebook import JobNotebook
from forestock.notebook.origin import Origin
from forestock.options import File, Files, Reading, sources
from forestock.options.parsing import parse_options
from forestock.pipeline import result as results
from forestock.pipeline.extracting import with_extracts
from forestock.pipeline.files import JobFiles
from forestock.pipeline.settings import Job
from forestock.scale.fingerprint import fingerprint
from forestock.tables import Source, write_table
from forestock.tables.changes import changes

MACHINE = ("memory", "threads", "cluster")  # the options that change no result


def job[**Arguments, Result](work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """It keeps to its `memory` and `threads` options, and writes its report in its `language`.

    Its databases and streams are read once, as extracts. Its result is made ready for a notebook.
    """
    main = next(iter(signature(work).parameters))  # the table or folder that it works on

    @wraps(work)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        shared = parse_options({name: options.get(name) for name in ("memory", "threads", "language")}, Files)
        given: dict[str, Any] = dict(zip([main], arguments, strict=False))
        signature(work).bind(*arguments, **options)  # a wrong call is Python's own TypeError
        with (
            resources.using(resources.Limits.of(shared)),
            language.speaking(shared.get("language")),
            with_extracts(given | options, main) as local,
        ):
            result = cast(Callable[..., Result], work)(**local)
            if isinstance(result, results.Result):
                result.shown_in(JobNotebook(Origin.of(local[main], local), language.spoken()))
            return result

    return run


def sales_job(name: str, sales: Source, options: Reading, progress: Progress) -> tuple[Job, dict[str, File]]:
    """What the pipeline is to read, and the job's outputs by their options, which are checked."""
    files = JobFiles.of(sales, options).check()
    bearing = sorted((option, repr(value)) for option, value in options.items() if option not in MACHINE)
    models = [*sources(options.get("model")), *sources(options.get("models"))]
    if not all(isinstance(model, str) for model in models):
        bearing.append(("own model", uuid4().hex))  # its code may have changed, so such a job never resumes
    made = Job(
        sales=sales,
        settings=SalesSettings.of(options),
        progress=progress,
        cluster=options.get("cluster"),
        output=files.main_file,
        fingerprint=partial(fingerprint, (name, bearing), files.inputs),
        other_tables=files.other_tables,
    )
    return made, files.outputs


def write_changes(notes: list[Note], files: JobFiles) -> None:
    """With --changes, the rows that the notes are about."""
    if "changes" in files.outputs:
        write_table(changes(notes), files.outputs["changes"])
