"""Puts a clone in a clone group with its source. A point-in-time restore inherits the group too."""

from uuid import uuid4

from lastrites.target.sandbox.server.backends import backend_in_use
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply
from lastrites.target.sandbox.server.registry import Proceed, corrects


@corrects("rds", "RestoreDBClusterToPointInTime")
def join_clone_group(call: ApiCall, proceed: Proceed) -> HttpReply:
    if (reply := proceed()).ok:
        source, made = (
            backend_in_use(call).describe_db_clusters(db_cluster_identifier=call.params[name])[0]
            for name in ("SourceDBClusterIdentifier", "DBClusterIdentifier")
        )
        new = str(uuid4()) if call.params.get("RestoreType") == "copy-on-write" else None
        source.clone_group_id = made.clone_group_id = getattr(source, "clone_group_id", None) or new
    return reply
