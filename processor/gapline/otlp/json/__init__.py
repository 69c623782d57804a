"""OTLP/JSON to protobuf wire bytes and back, driven by the installed OTLP descriptors.

protobuf's own `json_format` does not fit: it takes OTLP's hex ids for base64, refuses much of what
real senders write, and is more than ten times slower.
"""

from gapline.otlp.json.fields import MAX_NESTING
from gapline.otlp.json.read import from_json, requests_in_json
from gapline.otlp.json.syntax import parse_json
from gapline.otlp.json.write import to_json

__all__ = ["MAX_NESTING", "from_json", "parse_json", "requests_in_json", "to_json"]
