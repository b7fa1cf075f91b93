"""Builds the JSON Schema of the subject protocol, made from the records themselves."""

from typing import Any

import msgspec

from lastrites.subject.protocol import ControllerReply, ToController, ToReaper
from lastrites.subject.reaper import ReaperSummary


def protocol_schema() -> Any:
    """Returns the document that is published as docs/subject.schema.json."""
    references, definitions = msgspec.json.schema_components(
        (ToController, ControllerReply, ToReaper, ReaperSummary)
    )
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "lastrites subject protocol 1",
        "anyOf": [{"$ref": "#/$defs/ToController"}, *references[1:]],
        "$defs": {"ToController": references[0], **definitions},
    }
    # JSON Schema's patterns are ECMAScript's, which spells the ends of a string otherwise.
    return msgspec.json.decode(msgspec.json.encode(schema).replace(rb"\\A", b"^").replace(rb"\\Z", b"$"))
