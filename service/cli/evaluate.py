"""`kbb evaluate`, here or on a server. Both take the request that the API takes."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from service.cli import arguments
from service.cli.roles import SEVERAL, role_options
from service.processes.importing import for_good

if TYPE_CHECKING:
    from kbb.question import Question
    from kbb.report import Headway, Iteration, OnHeadway
    from kbb.shards import Workplace
    from service.cli.remote import Remote

METHODS = ("kbb", "fvi", "brm", "lstd", "vi", "exact")

OnIteration = Callable[["Iteration"], None]


@dataclass(frozen=True)
class Source:
    """A file and how to read it, or the id of a stored dataset or MDP."""

    name: str
    is_spec: bool
    fields: dict[str, str]

    @property
    def path(self) -> Path:
        return Path(self.name)


@click.command()
@click.argument("file")
@click.option("--gamma", type=float, required=True, help="What a reward one step later is worth, from 0 to 1.")
@click.option("--horizon", type=int, help="Count only the next so many steps.  [default: all]")
@role_options
@click.option(
    "--policy",
    metavar="POLICY",
    callback=arguments.policy,
    help="logged, uniform, optimal, constant:ACTION, columns:COLUMN, model:MODEL, or the API's JSON, inline or "
    "as @FILE.  [default: logged]",
)
@click.option("--goal", type=click.Choice(["maximise", "minimise"]), help="minimise for a cost.  [default: maximise]")
@click.option(
    "--alternatives",
    "--alternative",
    metavar="NAME=POLICY",
    multiple=True,
    callback=arguments.alternatives,
    help="One more policy to compare, such as never=constant:none, or the API's JSON of several.",
)
@click.option("--outcomes", help="More columns to total as the reward is.", **SEVERAL)
@click.option("--segments", help="Columns by whose value in an episode's first row the answers are split.", **SEVERAL)
@click.option("--method", type=click.Choice(METHODS), default="kbb", help="vi and exact need a spec.  [default: kbb]")
@click.option(
    "--option",
    "options",
    metavar="NAME=VALUE",
    multiple=True,
    callback=arguments.assignments,
    help="An option of the method, such as rounds=10.",
)
@click.option("--seed", type=int, default=0, help="The same seed gives the same answer.")
@click.option("--spec", is_flag=True, help="FILE is an MDP: a JSON spec, or any file that the API imports.")
@click.option("--scheduler", envvar="KBB_DASK_SCHEDULER", help="A Dask scheduler to work on a large table's shards.")
@click.option("--scratch", help="The folder for those shards, which Dask's workers must reach.  [default: temporary]")
@arguments.read_option
@arguments.output_option("Where to save the model.  [default: FILE's name with .kbb; with --server, nowhere]")
@arguments.server_option
@arguments.json_option
def evaluate(
    file: str,
    spec: bool,
    read: dict[str, str] | None,
    output: Path | None,
    server: str | None,
    as_json: bool,
    scheduler: str | None,
    scratch: str | None,
    **asked: Any,
) -> None:
    """Estimate a policy's value from the log or MDP spec in FILE.

    FILE may be a folder or a quoted glob of parts. A role that is left out is taken from its conventional column name;
    '' says that no column has it. With --server, FILE may also be the id of a stored dataset or MDP.
    """
    with for_good():
        from kbb.models.summary import ModelSummary
        from kbb.shards import Workplace

    arguments.refuse_overwriting(output, file)
    source, question = Source(file, spec, read or {}), _question(**asked)
    with _progress(question) as (on_iteration, on_headway):
        if server:
            answer = _on_server(server, source, question, output, on_iteration, on_headway)
        else:
            workplace = Workplace(scheduler, scratch, on_headway=on_headway)
            answer = _here(source, question, output or _unused_name(source.path), on_iteration, workplace)
    if as_json:
        click.echo(json.dumps(answer, indent=2))
        return
    click.echo(ModelSummary.model_validate(answer))
    click.echo()
    if server:
        click.echo(f"The model is {answer['id']} on {server}")
    if answer["path"]:
        click.echo(f"Saved the model as {answer['path']}")


def _question(
    gamma: float, horizon: int | None, method: str, policy: Any, options: Any, seed: int, **roles: Any
) -> Question:
    from kbb.options import with_horizon
    from kbb.question import Question

    options = with_horizon(options, horizon)
    columns = {role: value for role, value in roles.items() if value is not None}
    asked = {"gamma": gamma, "method": method, "policy": policy, "options": options, "seed": seed}
    asked |= {field: columns.pop(field) for field in Question.model_fields.keys() & columns.keys()}
    return Question.model_validate(asked | {"columns": columns})


@contextmanager
def _progress(question: Question) -> Iterator[tuple[OnIteration, OnHeadway]]:
    """A bar on a terminal's standard error. Its length is the most iterations, and most fits stop well before."""
    from tqdm import tqdm

    total = getattr(question.options, "rounds", None)
    layout = "{desc} |{bar:20}| iteration {n}{postfix} [{elapsed}]"
    with tqdm(desc=f"Fitting {question.method}", total=total, bar_format=layout, disable=None, leave=False) as bar:

        def advance(row: Iteration) -> None:
            if row.policy_value is not None:
                bar.set_postfix_str(f"value {row.policy_value:,.5g}", refresh=False)
            bar.update(row.iteration - bar.n)

        def pass_over(headway: Headway) -> None:
            bar.set_postfix_str(str(headway))

        yield advance, pass_over


def _unused_name(source: Path) -> Path:
    """log.kbb, log-2.kbb and so on in the current folder, so that no earlier model is lost."""
    stem = re.split(r"[.*?\[]", source.name)[0] or "model"
    names = (Path(f"{stem}-{number}.kbb" if number > 1 else f"{stem}.kbb") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _here(
    source: Source, question: Question, output: Path, on_iteration: OnIteration, workplace: Workplace
) -> dict[str, Any]:
    with for_good():
        import kbb
        from kbb import evaluation, tables
        from kbb.question import ModelPolicy

    earlier = kbb.load(question.policy.model) if isinstance(question.policy, ModelPolicy) else None
    options = tables.ReadOptions.model_validate(source.fields)
    data: Any
    if source.is_spec:
        from kbb import mdp
        from kbb.mdp.specs import SpecLimits

        data = mdp.import_file(source.path, source.path.name, options, SpecLimits())
    else:
        data = tables.read(source.path, options, on_headway=workplace.on_headway)
    model = evaluation.run(data, question, policy_model=earlier, on_iteration=on_iteration, workplace=workplace)
    model.save(output)
    return model.summary.model_dump(mode="json") | {"path": str(output)}


def _on_server(
    url: str, source: Source, question: Question, output: Path | None, on_iteration: OnIteration, on_headway: OnHeadway
) -> dict[str, Any]:
    from kbb.report import Headway, Iteration
    from service.cli.remote import Remote

    remote, seen = Remote(url), 0
    job = remote.call("POST", "/jobs", json=question.model_dump(exclude_unset=True) | _stored(remote, source))

    def show_new_iterations(job: dict[str, Any]) -> None:
        nonlocal seen
        for row in remote.call("GET", f"/jobs/{job['id']}/iterations", params={"after": seen})["data"]:
            on_iteration(Iteration.model_validate(row))
            seen = row["iteration"]
        if headway := job["progress"].get("headway"):
            on_headway(Headway.model_validate(headway))

    model = remote.finish(job, show_new_iterations)["model"]
    if output:
        remote.download(f"/models/{model}/artifact", output)
    return remote.call("GET", f"/models/{model}") | {"path": output and str(output)}


def _stored(remote: Remote, source: Source) -> dict[str, str]:
    """The field of a job's request that names the source, which is uploaded unless it is an id."""
    for prefix, field in (("ds_", "dataset"), ("mdp_", "mdp")):
        if source.name.startswith(prefix) and not source.path.exists():
            return {field: source.name}
    field, path = ("mdp", "/mdps/import") if source.is_spec else ("dataset", "/datasets")
    return {field: remote.upload(path, source.path, source.fields)["id"]}
