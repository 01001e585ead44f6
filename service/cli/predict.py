"""`kbb predict`, here or on a server. Both yield batches of rows, which are written the same way."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from service.cli import arguments
from service.cli.output import print_json_rows, table_format, write
from service.processes.importing import for_good

if TYPE_CHECKING:
    import pyarrow as pa


@click.command()
@click.argument("model")
@click.argument("file", type=arguments.FILE)
@click.option(
    "--keep",
    metavar="COLUMNS",
    multiple=True,
    callback=arguments.names,
    help="The columns of FILE to copy beside the answers.  [default: all, or with --rows latest the episode]",
)
@click.option(
    "--include",
    metavar="EXTRAS",
    multiple=True,
    callback=arguments.names,
    help="Any of std_errors, q, actions and probabilities.",
)
@click.option(
    "--rows",
    type=click.Choice(["all", "latest"]),
    default="all",
    show_default=True,
    help="latest: one row for each episode that is still going, valued from its whole history.",
)
@click.option(
    "--steps-left", type=int, help="For a model with a horizon: how many of its steps remain.  [default: all]"
)
@arguments.read_option
@arguments.output_option("A .csv, .parquet or .arrow file.  [default: standard output]")
@arguments.server_option
@arguments.json_option
def predict(
    model: str,
    file: Path,
    keep: list[str] | None,
    include: list[str] | None,
    rows: Literal["all", "latest"],
    steps_left: int | None,
    read: dict[str, str] | None,
    output: Path | None,
    server: str | None,
    as_json: bool,
) -> None:
    """Predict the value of every row of FILE, or of each of its episodes.

    MODEL is a saved model's file or, with --server, a model's id.
    """
    table_format(output)
    arguments.refuse_overwriting(output, file)
    keep = keep or [] if rows == "latest" else keep
    request = (model, file, read or {}, keep, include or [], rows, steps_left)
    batches = _on_server(server, *request) if server else _here(*request)
    if output:
        count = write(batches, output)
        click.echo(json.dumps({"rows": count, "path": str(output)}) if as_json else f"Wrote {count:,} rows to {output}")
    elif as_json:
        print_json_rows(batches)
    else:
        write(batches, None)


def _here(
    model: str,
    file: Path,
    fields: dict[str, str],
    keep: list[str] | None,
    include: list[str],
    rows: Literal["all", "latest"],
    steps_left: int | None,
) -> Iterator[pa.RecordBatch]:
    with for_good():
        from kbb import load
        from kbb.tables import ReadOptions, read

    loaded, table = load(model), read(file, ReadOptions.model_validate(fields))
    return loaded.score(table, table.names if keep is None else keep, include, rows=rows, steps_left=steps_left)


def _on_server(
    url: str,
    model: str,
    file: Path,
    fields: dict[str, str],
    keep: list[str] | None,
    include: list[str],
    rows: Literal["all", "latest"],
    steps_left: int | None,
) -> Iterator[pa.RecordBatch]:
    """A scoring job on an upload. Neither is left on the server."""
    import pyarrow.parquet as pq

    from service.cli.remote import Remote

    remote = Remote(url)
    remote.call("GET", f"/models/{model}")  # a wrong id should not cost an upload
    dataset = remote.upload("/datasets", file, fields)
    keep = [column["name"] for column in dataset["columns"]] if keep is None else keep
    request = {
        "dataset": dataset["id"],
        "keep": keep,
        "include": include,
        "rows": rows,
        "steps_left": steps_left,
        "format": "parquet",
    }
    with tempfile.TemporaryDirectory() as folder:
        scores = Path(folder, "scores.parquet")
        with remote.deleting(f"/datasets/{dataset['id']}"):
            job = remote.call("POST", f"/models/{model}/score", json=request)
            with remote.deleting(f"/jobs/{job['id']}"):
                remote.finish(job)
                remote.download(f"/jobs/{job['id']}/result", scores)
        yield from pq.ParquetFile(scores).iter_batches()
