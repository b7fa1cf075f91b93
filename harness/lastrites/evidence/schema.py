"""Prints the JSON Schema of the evidence format, made from the records themselves."""

from typing import Any

import msgspec

from lastrites.approval.attestation import Attestation
from lastrites.cli.terminal import print_json
from lastrites.evidence.cosignature import CosignStatement
from lastrites.evidence.receipt import Receipt
from lastrites.model.approvals import Approval, Authorisation, Request, StepUp
from lastrites.model.envelope import Envelope
from lastrites.model.messages import AuditTrail, Manifest, Plan
from lastrites.model.observations import Judgement, KeyCheck, Observation, Scheduling
from lastrites.model.rows import Row
from lastrites.model.statement import Statement
from lastrites.model.tenant import Contract
from lastrites.witness.post_checks import PostCheckResult

BUNDLE = (Envelope, Statement, Row, Receipt, CosignStatement)
SEEN = (Observation, Scheduling, Judgement, KeyCheck, PostCheckResult)
STATED = (Plan, Manifest, Contract, AuditTrail)
PAPERS = (Authorisation, Request, Approval, StepUp, Attestation)


def evidence_schema() -> dict[str, Any]:
    references, definitions = msgspec.json.schema_components((*BUNDLE, *SEEN, *STATED, *PAPERS))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "lastrites evidence, format 1",
        "anyOf": list(references),
        "$defs": definitions,
    }


if __name__ == "__main__":
    print_json(evidence_schema())
