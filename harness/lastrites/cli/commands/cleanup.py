"""`lastrites cleanup`."""

from pathlib import Path
from typing import Annotated

import typer

from lastrites.cli.options import ConfigOption, JsonOption
from lastrites.cli.terminal import echo, print_json
from lastrites.errors import ExitCode


def register(app: typer.Typer) -> None:
    app.command()(cleanup)


def cleanup(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="The drill's folder under evidence/, or its id.")
    ],
    everything: Annotated[
        bool, typer.Option("--all", help="Also remove what is kept for `confirm`.")
    ] = False,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove what a drill left in a disposable account. It is safe to repeat."""
    from lastrites.cli.output.cleanup import show_cleanup_result, show_cleanup_summary
    from lastrites.config.schema import load_config
    from lastrites.rehearsal.cleanup import require_journal
    from lastrites.rehearsal.later_cleanup import clean_up_later, readmit

    config = load_config(config_file)
    journal = require_journal(run if run.exists() or len(run.parts) > 1 else "evidence" / run)
    aws = readmit(journal, config.target)
    watch = None if as_json else show_cleanup_result
    cleaned = clean_up_later(aws, journal, config, config_file, release=everything, watch=watch)
    if as_json:
        print_json(cleaned)
    else:
        show_cleanup_summary(cleaned)
        if cleaned.count("kept"):
            echo("`lastrites confirm` removes the rest. To give that up and remove it now, add --all.")
    raise typer.Exit(ExitCode.of(cleaned.outcome))
