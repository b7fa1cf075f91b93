"""`lastrites sandbox`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from lastrites.cli.options import ConfigOption
from lastrites.cli.terminal import echo


def sandbox(
    env_file: Annotated[
        Path, typer.Option("--env-file", metavar="FILE", help="Gets NAME=value lines once all is ready.")
    ],
    config: ConfigOption = None,
    propagation_delay: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="A change of key state takes this long to spread.")
    ] = 0,
    throttle_every: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Throttle one AWS call in every N.")
    ] = None,
) -> None:
    """Serve the sandbox (corrected AWS services and a real Vault) on loopback until stopped."""
    from lastrites.config.schema import load_config
    from lastrites.target.sandbox.serving import serve

    serve(load_config(config), env_file, propagation_delay, throttle_every, on_ready=_show_ready)


def _show_ready(env_file: Path, values: Mapping[str, str]) -> None:
    echo(f"AWS is at {values['AWS_ENDPOINT_URL']} and Vault at {values['VAULT_ADDR']}.")
    echo(f"Their settings are in {env_file}. Stop with Ctrl-C; all data is then gone.")


def register(app: typer.Typer) -> None:
    app.command()(sandbox)
