"""Makes plain `pytest drills/` run the drills on the sandbox, and leave the same evidence as the CLI."""

pytest_plugins = ["lastrites.plugin", "lastrites.cli.plain_pytest"]
