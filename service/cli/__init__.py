"""The `kbb` command.

Each command imports what it needs when it runs, so that `kbb --help` answers at once, and so that a job's process,
which imports this package again, starts light.
"""

import click

from service.cli import evaluate, example, keys, operate, predict, propose
from service.cli.errors import OneLineErrors


@click.group(cls=OneLineErrors, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="kbb")
def main() -> None:
    """What is a policy worth? Find out from a log of transitions or an MDP spec."""


for command in (propose.propose, evaluate.evaluate, predict.predict, example.example, keys.keys, *operate.COMMANDS):
    main.add_command(command)
