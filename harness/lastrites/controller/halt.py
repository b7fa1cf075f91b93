"""The halt store: objects in S3, so that anyone with access can stop a saga from any machine.

1. Each halt is one object under `halts/TENANT/`. It has a holder, and lifting it leaves the others standing.
2. A lifted halt is kept. A request counts only if every halt had been lifted before it was filed, which is
   decided by the halts' ids and by no clock.
3. Release 0.1.0 knows only the flag, the object `halts/TENANT`. Ours is there while any halt stands, so that
   it stops too. A flag that none of our halts accounts for is a halt with no name.
"""

import logging
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from lastrites.errors import RefusedError
from lastrites.model.tenant import Location
from lastrites.records import Record, Timestamp, utc_now
from lastrites.target.aws import AWS_ERRORS, Aws, describe_aws_error, error_code, paged

log = logging.getLogger(__name__)

DENIED_OR_MISSING = ("AccessDenied", "NoSuchBucket")  # any other error has its own hint
UNNAMED = "unnamed"  # the holder of a halt that names none
OUR_FLAG = b"The halts are in the folder of this name.\n"  # 0.1.0's flag is empty
MAX_RECORD_BYTES = 64 * 1024


class HaltRecord(Record):
    """One halt. Nothing in it is signed, and its times are only for display."""

    format: Literal[1]
    holder: str
    at: Timestamp
    reason: str | None = None
    caller: str | None = None  # the AWS identity that placed it
    lifted_at: Timestamp | None = None
    lifted_by: str | None = None  # an AWS identity

    def is_held_by(self, holder: str) -> bool:
        return self.holder.casefold() == holder.casefold()


class HaltedError(RefusedError):
    """At least one halt stands."""

    def __init__(self, holders: list[str]) -> None:
        super().__init__("halted", f"the offboarding is halted (held by {', '.join(holders)})")
        self.holders = holders


def standing_holders(halts: Iterable[HaltRecord]) -> list[str]:
    """Returns the holders of the halts that stand, each once."""
    return list({halt.holder.casefold(): halt.holder for halt in halts if not halt.lifted_at}.values())


class HaltStore:
    """Places, lifts and checks one tenant's halts."""

    def __init__(self, aws: Aws, location: Location, tenant: str) -> None:
        self._s3 = aws.for_bucket(location.bucket).client("s3")
        self._address = {"Bucket": location.bucket, "Key": f"{location.prefix}halts/{tenant}"}
        self._folder = f"{self._address['Key']}/"

    def halt(self, holder: str = UNNAMED, reason: str | None = None, caller: str | None = None) -> None:
        self._put(f"{secrets.token_hex(16)}.json", HaltRecord(1, holder, utc_now(), reason, caller))
        self._raise_flag()

    def lift(self, holder: str = UNNAMED, caller: str | None = None) -> None:
        """Lifts this holder's halts, and no others."""
        halts, flagged = self._read()
        for name, halt in halts.items():
            if halt.is_held_by(holder) and not halt.lifted_at:
                self._put(name, replace(halt, lifted_at=utc_now(), lifted_by=caller))
        if flagged and not halts[flagged].is_held_by(holder):
            return
        if standing_holders(self._records().values()):
            if flagged:
                self._s3.put_object(**self._address, Body=OUR_FLAG)
            return
        self._s3.delete_object(**self._address)
        if standing_holders(self._records().values()):  # one was placed just now
            self._raise_flag()

    def history(self) -> list[HaltRecord]:
        """Returns every halt, past and present, oldest first. Raises RefusedError if it cannot."""
        with self._unreadable_as_halted():
            return sorted(self._read()[0].values(), key=lambda halt: halt.at)

    def lifted(self) -> tuple[str, ...]:
        """Returns the ids of the halts that are over, which do not void a request that is filed now."""
        with self._unreadable_as_halted():
            return tuple(name for name, halt in self._read()[0].items() if halt.lifted_at)

    def require_clear(self, earlier: Collection[str] | None = None) -> None:
        """Raises RefusedError if a halt stands, or if the store cannot be read.

        `earlier` is what `lifted` returned when a request was filed. Any other halt voids that request.
        """
        with self._unreadable_as_halted():
            halts, flagged = self._read()
        if flagged:
            # 0.1.0 lifts its halt without a trace. This is what is left of it once the flag has gone.
            with suppress(*AWS_ERRORS):
                self._put(flagged, replace(halts[flagged], lifted_at=utc_now()))
        if holders := standing_holders(halts.values()):
            raise HaltedError(holders)
        if earlier is not None and halts.keys() - earlier:
            raise RefusedError("voided-by-halt", "a halt has voided this request, so it takes a new one")

    def _read(self) -> tuple[dict[str, HaltRecord], str | None]:
        """Returns the halts by id, and the id of the one that only the flag stands for, if there is one."""
        halts, flag = self._records(), self._get(self._address["Key"])
        if flag is None or (flag["Body"] == OUR_FLAG and standing_holders(halts.values())):
            return halts, None
        name = f"flag-{flag['LastModified'].timestamp():.0f}.json"
        return halts | {name: HaltRecord(1, UNNAMED, flag["LastModified"])}, name

    def _records(self) -> dict[str, HaltRecord]:
        halts, bucket = {}, self._address["Bucket"]
        for entry in paged(self._s3, "list_objects_v2", "Contents", Bucket=bucket, Prefix=self._folder):
            if (found := self._get(entry["Key"])) is None:
                continue
            try:
                halt = msgspec.json.decode(found["Body"], type=HaltRecord)
            except (ValueError, RecursionError):  # what cannot be understood halts, and can be lifted
                halt = HaltRecord(1, UNNAMED, found["LastModified"])
            halts[entry["Key"].removeprefix(self._folder)] = halt
        return halts

    def _get(self, key: str) -> dict[str, Any] | None:
        # Not HeadObject, whose bare 404 cannot tell a missing halt from a missing bucket.
        try:
            reply = self._s3.get_object(**(self._address | {"Key": key}))
        except AWS_ERRORS as error:
            if error_code(error) == "NoSuchKey":
                return None
            raise
        with closing(reply["Body"]) as body:
            return {"Body": body.read(MAX_RECORD_BYTES), "LastModified": reply["LastModified"]}

    def _put(self, name: str, halt: HaltRecord) -> None:
        self._s3.put_object(**(self._address | {"Key": self._folder + name}), Body=msgspec.json.encode(halt))

    def _raise_flag(self) -> None:
        """Writes our flag unless one is there, which may be a halt that 0.1.0 placed."""
        try:
            self._s3.put_object(**self._address, Body=OUR_FLAG, IfNoneMatch="*")
        except AWS_ERRORS as error:
            if error_code(error) != "PreconditionFailed":
                log.warning("lastrites 0.1.0 may not see this halt: %s", describe_aws_error(error))

    @contextmanager
    def _unreadable_as_halted(self) -> Iterator[None]:
        try:
            yield
        except AWS_ERRORS as error:
            needs = f"It needs s3:GetObject and s3:ListBucket on {self._address['Bucket']}."
            raise RefusedError(
                "halt-unreadable",
                f"the halt store could not be read ({describe_aws_error(error)}), which counts as halted",
                hint=needs if error_code(error) in DENIED_OR_MISSING else None,
            ) from error
