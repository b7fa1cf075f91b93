"""`lastrites doctor`."""

from pathlib import Path

import typer

from lastrites.cli.options import ConfigOption, JsonOption
from lastrites.cli.terminal import OUTCOME_STYLES, echo, print_json
from lastrites.errors import ExitCode, worst

OUTCOME_LABELS = {"passed": "ok", "failed": "problem", "inconclusive": "unknown"}


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Check the account, permissions, evidence bucket, people and Vault. It only reads."""
    from lastrites.config.schema import load_config
    from lastrites.setup.doctor import run_checks

    config, checks = load_config(config_file), []
    if config.target.kind == "sandbox" and not as_json:
        usual = "lastrites.toml" if config_file is None and Path("lastrites.toml").exists() else "FILE"
        echo(f'The target is the sandbox. For an account, give --config {usual}, with kind = "account".')
    for check in run_checks(config):
        checks.append(check)
        if not as_json:
            style = None if check.outcome == "passed" else OUTCOME_STYLES[check.outcome]
            echo(f"{OUTCOME_LABELS[check.outcome]:<9}{check.name:<13}{check.found}", style=style)
            if check.mend:
                echo(f"{'':<22}{check.mend}")
    outcome = worst(check.outcome for check in checks)
    if as_json:
        print_json({"format": 1, "outcome": outcome, "target": config.target.kind, "checks": checks})
    raise typer.Exit(ExitCode.of(outcome))
