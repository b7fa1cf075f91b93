"""`lastrites archive`."""

from pathlib import Path
from typing import Annotated

import typer

from lastrites.cli.options import ConfigOption, JsonOption


def register(app: typer.Typer) -> None:
    app.command()(archive)


def archive(
    bundle: Annotated[Path, typer.Argument(help="A sealed run's folder.")],
    config: ConfigOption = None,
    trust: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check the signatures against this first.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Finish copying a bundle to WORM storage and the database.

    It sends only what is missing, so it can be run any number of times.
    """
    from lastrites.cli.output.problems import print_problems
    from lastrites.cli.terminal import echo, print_json
    from lastrites.config.schema import load_config
    from lastrites.evidence.replication import replicate_bundle

    settings = load_config(config).evidence
    copies = replicate_bundle(bundle, settings, trust or settings.trust)
    if as_json:
        problems = [str(problem) for problem in copies.problems]
        print_json(
            {"format": 1, "receipt": copies.receipt, "database": copies.mirrored, "problems": problems}
        )
    else:
        if copies.receipt:
            echo(f"Archived in {copies.receipt.describe()}.")
        if copies.mirrored:
            echo("The database has every row.")
        print_problems(copies.problems)
    raise typer.Exit(copies.exit_code)
