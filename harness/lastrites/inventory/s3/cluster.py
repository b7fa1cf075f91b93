"""Runs shards on a Dask cluster. No credentials travel: each worker signs in by itself."""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from botocore.config import Config

from lastrites import __version__
from lastrites.errors import LastritesError, UnavailableError, UsageError
from lastrites.inventory.account import CALLER
from lastrites.inventory.calls import Reader, UnreadError
from lastrites.inventory.s3.executor import Crew, Job
from lastrites.inventory.s3.shards import VERSIONS, Shard
from lastrites.inventory.s3.versions import Inspector
from lastrites.inventory.scan import parse_arn
from lastrites.records import Record
from lastrites.target.aws import Aws
from lastrites.target.caller import connect

CONNECT_SECONDS = 30
SHARDS_A_THREAD = 2  # one running, and one on its way
MIN_SHARDS = 16  # workers may join later
MAX_SHARDS = 256  # their results wait in our memory

_worker = threading.local()


class Standing(Record):
    """What a worker has to have in common with us."""

    version: str
    endpoint: str
    account: str | None  # MinIO has none


class Terms(Record):
    scan: str  # at random, so that a worker signs in anew for each
    region: str
    user_agent: str | None
    standing: Standing


@contextmanager
def join_cluster(address: str | None, aws: Aws, key_arn: str) -> Iterator[Crew | None]:
    if address is None:
        yield None
        return
    try:
        standing = _standing(aws, has_accounts=bool(parse_arn(key_arn).account_id))
    except UnreadError as error:
        raise UnavailableError(f"AWS did not say whose credentials these are: {error}") from error
    terms = Terms(secrets.token_hex(8), aws.region, aws.config.user_agent_extra, standing)
    with _connect(address) as client:
        try:
            client.wait_for_workers(1, CONNECT_SECONDS)
            width = min(max(SHARDS_A_THREAD * sum(client.nthreads().values()), MIN_SHARDS), MAX_SHARDS)
        except OSError as error:
            raise UnavailableError(f"the Dask cluster at {address} has no workers") from error
        yield Crew(partial(client.get_executor(pure=False).submit, _work, terms), width)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError("--scheduler needs Dask", hint="Install lastrites[dask].") from error
    logging.getLogger("distributed.client").disabled = True  # a finding says what its tracebacks would
    if not address.strip():
        raise UsageError("--scheduler has no address")  # Dask would start a cluster of its own
    try:
        return Client(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise UsageError(f"{address!r} is not a scheduler's address: {error}") from error
    except (OSError, RuntimeError) as error:
        raise UnavailableError(f"no Dask scheduler answers at {address}: {error}") from error


def _standing(aws: Aws, *, has_accounts: bool) -> Standing:
    account = Reader(aws).get(CALLER, aws.region)["Account"] if has_accounts else None
    return Standing(__version__, aws.client("s3").meta.endpoint_url, account)


def _work(terms: Terms, job: Job[Any], shard: Shard, cut: bool) -> Any:
    if getattr(_worker, "terms", None) != terms:
        _worker.inspector, _worker.terms = _sign_in(terms), terms
    return job(_worker.inspector, shard, cut)


def _sign_in(terms: Terms) -> Inspector:
    """With another account or endpoint, a bucket of the same name could be another bucket."""
    try:
        own = connect(None, terms.region)
        aws = Aws(own.session, config=own.config.merge(Config(user_agent_extra=terms.user_agent)))
        standing = _standing(aws, has_accounts=terms.standing.account is not None)
    except (LastritesError, UnreadError) as error:
        raise UnreadError(VERSIONS, "NoWorker", f"A worker could not sign in: {error}") from error
    for field in Standing.__struct_fields__:
        if (theirs := getattr(standing, field)) != (ours := getattr(terms.standing, field)):
            raise UnreadError(VERSIONS, "NoWorker", f"A worker's {field} is {theirs}, and ours is {ours}")
    return Inspector(Reader(aws))
