"""Decodes one OTLP request with OpenTelemetry's own definitions, and prints it as JSON.

Usage: decode_traces.py FILE CONTENT_TYPE. A field that the definitions do not have is an error.
"""

import base64
import json
import sys
from pathlib import Path

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def with_base64_ids(fields):
    """OTLP's JSON differs from protobuf's in writing ids as hex."""
    return {name: base64.b64encode(bytes.fromhex(value)).decode() if name.endswith("Id") else value for name, value in fields.items()}


body, request = Path(sys.argv[1]).read_bytes(), ExportTraceServiceRequest()
if sys.argv[2] == "application/json":
    json_format.ParseDict(json.loads(body, object_hook=with_base64_ids), request)
else:
    request.ParseFromString(body)
    request.DiscardUnknownFields()
    assert request.ByteSize() == len(body)
print(json_format.MessageToJson(request))
