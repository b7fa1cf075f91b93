"""Where a team's own clients go during a sandbox drill."""

import os
from types import SimpleNamespace

from lastrites.config.schema import Config
from lastrites.plugin.environment import Environment


def test_vaults_command_cannot_be_led_past_the_sandbox(monkeypatch):
    theirs = dict.fromkeys(("VAULT_ADDR", "VAULT_AGENT_ADDR", "VAULT_PROXY_ADDR"), "the user's")
    monkeypatch.setattr(os, "environ", theirs)
    environment = Environment(Config())
    environment._sandbox = SimpleNamespace(environment=lambda: {"VAULT_ADDR": "the sandbox's"})
    environment.divert_ambient_clients()
    assert [value for name, value in theirs.items() if "VAULT" in name] == ["the sandbox's"]
