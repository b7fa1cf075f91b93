"""Reports DynamoDB's keys as AWS does: a table's by ARN, a backup's too, and an export's as it was given."""

import secrets
from collections import defaultdict
from typing import Any

from lastrites.target.sandbox.server.backends import backend_in_use, empty_until_used
from lastrites.target.sandbox.server.calls import ApiCall, HttpReply, ServiceError
from lastrites.target.sandbox.server.registry import Proceed, corrects

_exports: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)

empty_until_used("dynamodb", ListTables="TableNames", ListBackups="BackupSummaries")


@corrects("dynamodb", "CreateTable")
def create_table(call: ApiCall, proceed: Proceed) -> HttpReply:
    key_arn, reply = _arn_of(call, call.params.get("SSESpecification", {}).get("KMSMasterKeyId")), proceed()
    if reply.ok and key_arn:
        backend_in_use(call).tables[call.params["TableName"]].sse_specification["KMSMasterKeyId"] = key_arn
    return reply


@corrects("dynamodb", "DescribeBackup")
def describe_backup(call: ApiCall, proceed: Proceed) -> HttpReply:
    if not (reply := proceed()).ok:
        return reply
    described = backend_in_use(call).backups[call.params["BackupArn"]].description
    features = {"SSEDescription": described["SourceTableDetails"].get("SSEDescription")}
    return call.reply({"BackupDescription": described | {"SourceTableFeatureDetails": features}})


@corrects("dynamodb", "ExportTableToPointInTime")
def export(call: ApiCall, _: Proceed) -> HttpReply:
    from lastrites.target.sandbox.server.buckets import write_export

    params, export_id = call.params, secrets.token_hex(12)
    table = getattr(backend_in_use(call), "tables", {}).get(params["TableArn"].rpartition("/")[2])
    if not table:
        raise ServiceError("TableNotFoundException", "There is no such table.")
    if table.continuous_backups["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"] != "ENABLED":
        raise ServiceError("PointInTimeRecoveryUnavailableException", "Point-in-time recovery is off.")
    key_arn, manifest = _arn_of(call, params.get("S3SseKmsKeyId")), "manifest-summary.json"
    write_export(
        call, params["S3Bucket"], params.get("S3Prefix"), f"AWSDynamoDB/{export_id}/{manifest}", key_arn
    )
    described = {"S3SseAlgorithm": "AES256", "ExportType": "FULL_EXPORT", **params}
    described |= {"ExportArn": f"{table.table_arn}/export/{export_id}", "ExportStatus": "COMPLETED"}
    _exports[call.caller.account_id, call.region][described["ExportArn"]] = described
    return call.reply({"ExportDescription": described})


@corrects("dynamodb", "ListExports")
def list_exports(call: ApiCall, _: Proceed) -> HttpReply:
    exports = _exports[call.caller.account_id, call.region].values()
    wanted = [each for each in exports if call.params.get("TableArn") in (None, each["TableArn"])]
    return call.reply({"ExportSummaries": wanted})


@corrects("dynamodb", "DescribeExport")
def describe_export(call: ApiCall, _: Proceed) -> HttpReply:
    if not (described := _exports[call.caller.account_id, call.region].get(call.params["ExportArn"])):
        raise ServiceError("ExportNotFoundException", "There is no such export.")
    return call.reply({"ExportDescription": described})


def _arn_of(call: ApiCall, reference: str | None) -> str | None:
    if not reference:
        return None
    from lastrites.target.sandbox.server import keys

    return str(keys.use_for(call, reference, "CreateGrant").arn)
