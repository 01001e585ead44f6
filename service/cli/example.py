from pathlib import Path

import click

from service.cli import output


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
@click.option("--orders", is_flag=True, help="Write a shop's orders instead, by default to orders.csv.")
@click.option("--customers", type=click.IntRange(1, 10_000_000), default=3000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def example(file: Path | None, orders: bool, customers: int, seed: int, force: bool) -> None:
    """Write an example log of made-up subscribers.

    FILE is subscribers.csv by default, and may end in .csv, .parquet or .arrow.
    """
    from kbb import examples

    file = file or Path("orders.csv" if orders else "subscribers.csv")
    if file.exists() and not force:
        raise click.ClickException(f"{file} exists. Choose another name, or add --force to replace it.")
    table = (examples.orders if orders else examples.subscribers)(customers, seed=seed)
    rows = output.write(table.to_batches(), file)
    click.echo(f"Wrote {rows:,} rows to {file}")
