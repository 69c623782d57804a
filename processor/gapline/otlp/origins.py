"""Where a span comes from: its resource and scope.

An origin is one bytes value: a ResourceSpans that holds one ScopeSpans, without its spans.
"""

from typing import Any

from gapline import marks
from gapline.errors import BadInputError
from gapline.otlp.attributes import ResourceAttributes, attribute_map, text
from gapline.otlp.schema import define
from gapline.otlp.wire import SECOND_FIELD, framed

# A span can be two bytes on the wire and is hundreds in memory, so size alone is no bound.
MOST_SPANS = 1_000_000

_VIEWS = define(
    Request={"resources": (1, "repeated Resource")},
    Resource={"scopes": (2, "repeated Scope")},
    Scope={"spans": (2, "repeated bytes")},
    Origin={"scope": (2, "bytes")},
    Named={"resource": (1, "bytes"), "scope": (2, "NamedScope")},
    NamedScope={"scope": (1, "Name")},
    Name={"name": (1, "bytes")},
)
_OWN_SCOPE = _VIEWS["NamedScope"](scope={"name": marks.SCOPE.encode()}).SerializeToString()


def split_request(request: bytes) -> list[tuple[bytes, list[bytes]]]:
    """Each origin in order, with the wire bytes of its spans. Raises DecodeError."""
    groups, count = [], 0
    for resource in _VIEWS["Request"].FromString(request).resources:
        scopes = []
        for scope in resource.scopes:
            if (count := count + max(1, len(scope.spans))) > MOST_SPANS:
                raise BadInputError(
                    f"the request has more than {MOST_SPANS:,} spans. Send smaller batches"
                )
            if spans := scope.spans[:]:
                scope.ClearField("spans")
                scopes.append((scope.SerializeToString(), spans))
        del resource.scopes[:]
        fields = resource.SerializeToString()
        groups += [(fields + framed(SECOND_FIELD, scope), spans) for scope, spans in scopes]
    return groups


def parts(origin: bytes) -> tuple[bytes, bytes]:
    """The fields of the ResourceSpans, and those of the ScopeSpans."""
    view = _VIEWS["Origin"].FromString(origin)
    scope = view.scope
    view.ClearField("scope")
    return view.SerializeToString(), scope


def with_own_scope(origin: bytes) -> bytes:
    return parts(origin)[0] + framed(SECOND_FIELD, _OWN_SCOPE)


def describe(origin: bytes) -> tuple[Any, str]:
    """The resource's attribute map and the scope's name. Raises DecodeError."""
    view = _VIEWS["Named"].FromString(origin)
    return attribute_map(ResourceAttributes, view.resource), text(view.scope.scope.name)
