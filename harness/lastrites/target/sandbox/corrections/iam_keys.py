"""Records each access key as it is issued, so that a caller is found without searching every account."""

from typing import Any

from moto.iam.models import AccessKey

from lastrites.target.sandbox.server.identity import issued

_issue = AccessKey.__init__


def _issue_and_record(key: Any, user_name: str | None, prefix: str, account_id: str, **rest: Any) -> None:
    _issue(key, user_name, prefix, account_id, **rest)
    issued[key.access_key_id] = (account_id, key)


AccessKey.__init__ = _issue_and_record  # type: ignore[assignment, method-assign]
