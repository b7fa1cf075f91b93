"""The `[vault]` section."""

from typing import Literal

from lastrites.model.values import Text
from lastrites.records import Record


class VaultConfig(Record):
    mode: Literal["binary", "container", "server"] = "binary"
    image: Text | None = None  # container mode
    address: Text | None = None  # server mode, like the rest
    token_env: Text = "VAULT_TOKEN"  # the variable that holds the token, so that no file has to
    namespace: Text | None = None

    def __post_init__(self) -> None:
        if self.mode == "server" and not (self.address or "").startswith(("http://", "https://")):
            raise ValueError('mode = "server" needs an address that starts with https:// or http://')
        if self.mode != "server" and (self.address or self.namespace):
            raise ValueError('address and namespace apply only with mode = "server"')
        if self.mode != "container" and self.image:
            raise ValueError('image applies only with mode = "container"')
