"""`lastrites doctor`."""

from itertools import chain
from pathlib import Path

import typer

from lastrites.cli.options import ConfigOption, JsonOption, ProfileOption
from lastrites.cli.terminal import OUTCOME_STYLES, echo, print_json
from lastrites.errors import ExitCode, UsageError, worst

OUTCOME_LABELS = {"passed": "ok", "failed": "problem", "inconclusive": "unknown"}


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    config_file: ConfigOption = None, profile: ProfileOption = None, as_json: JsonOption = False
) -> None:
    """Check all that a game day's config, or a tenant's file, depends on. It only reads."""
    from lastrites.config.schema import load_config
    from lastrites.setup.doctor import run_checks
    from lastrites.setup.tenant_doctor import run_tenant_checks

    config, checks = load_config(config_file), []
    if profile and not config.tenant:
        raise UsageError("--profile is for a tenant's file", hint="A game day's goes under `[target]`.")
    target = "tenant" if config.tenant and config.target.kind == "sandbox" else config.target.kind
    if target == "sandbox" and not as_json:
        usual = "lastrites.toml" if config_file is None and Path("lastrites.toml").exists() else "FILE"
        echo(f'The target is the sandbox. For an account, give --config {usual}, with kind = "account".')
    of_tenant = run_tenant_checks(config_file, profile) if config_file and config.tenant else ()
    for check in chain(of_tenant, () if target == "tenant" else run_checks(config)):
        checks.append(check)
        if not as_json:
            style = None if check.outcome == "passed" else OUTCOME_STYLES[check.outcome]
            echo(f"{OUTCOME_LABELS[check.outcome]:<9}{check.name:<13}{check.found}", style=style)
            if check.mend:
                echo(f"{'':<22}{check.mend}")
    outcome = worst(check.outcome for check in checks)
    if as_json:
        print_json({"format": 1, "outcome": outcome, "target": target, "checks": checks})
    raise typer.Exit(ExitCode.of(outcome))
