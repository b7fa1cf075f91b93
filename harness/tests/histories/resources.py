"""The test's own records of what it put in the sandbox, and whose each thing really is."""

from dataclasses import dataclass, field

# Whose a thing is. A shared bucket holds the tenant's data under a prefix, and a neighbour's beside it.
TENANT, NEIGHBOUR, SHARED, EXPORT, STRANGER = "tenant", "neighbour", "shared", "export", "stranger"
BODIES = {TENANT: b"rows", NEIGHBOUR: b"a neighbour's rows", STRANGER: b"a stranger's rows"}


@dataclass(eq=False)
class Bucket:
    name: str
    owner: str
    tag: str | None = None  # the value of its `tenant` tag, which may be wrong
    foreign: bool = False  # it is in the stranger's account
    in_recovery: bool = False  # it is in the tenant's second account
    versioned: bool = False
    lockable: bool = False
    replicates_to: "Bucket | None" = None
    exists: bool = True

    @property
    def arn(self):
        return f"arn:aws:s3:::{self.name}"

    @property
    def arns(self):
        return [self.arn]

    def __str__(self):
        return f"{self.owner} bucket {self.name}"


@dataclass(eq=False)
class Version:
    bucket: Bucket
    name: str
    id: str
    owner: str
    key: str | None  # None for SSE-S3
    source: "Version | None" = None  # of a replica
    lock: str | None = None  # "hold" or "retention"
    exported: bool = False  # `offboard` wrote it
    exists: bool = True

    @property
    def arns(self):
        return [self.bucket.arn, f"{self.bucket.arn}/{self.name}"]

    @property
    def address(self):
        version = {"VersionId": self.id} if self.bucket.versioned else {}
        return {"Bucket": self.bucket.name, "Key": self.name, **version}

    def __str__(self):
        return f"{self.owner}'s object {self.bucket.name}/{self.name} under {self.key or 'SSE-S3'}"


@dataclass(eq=False)
class Rds:
    """An instance or, if it has a `database`, a snapshot."""

    name: str
    owner: str
    key: str | None  # None if it is not encrypted
    tag: str | None = None
    region: str = "us-east-1"
    database: "Rds | None" = None
    source: "Rds | None" = None  # of the stranger's copy: the snapshot that was shared
    foreign: bool = False
    shared: bool = False
    protected: bool = False
    arns: list[str] = field(default_factory=list)  # every one that it has had
    exists: bool = True

    @property
    def arn(self):
        return self.arns[-1]

    def __str__(self):
        return f"{self.owner}'s {self.arn} under {self.key or 'no key'}"
