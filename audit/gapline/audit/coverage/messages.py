"""Reading the messages that a model span holds, whichever provider's shape they have.

The table of conventions says where a span keeps its messages. Inside them, a few shapes of tool
call recur across all instrumentations, because they are the model providers' own.
"""

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from gapline.conventions.places import Attributes, Place, unpack

_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call")
_CALL_HOLDERS = frozenset({"toolUse", "functionCall", "function_call", "tool_call", "toolRequest"})
_CALL_LISTS = frozenset({"tool_calls", "toolCalls"})
_RESULT_TYPES = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_RESULT_HOLDERS = frozenset(
    {"toolResult", "functionResponse", "function_response", "toolResponse", "tool_call_result"}
)
_ID_FIELDS = ("call_id", "toolCallId", "toolUseId", "tool_call_id", "tool_use_id", "id", "ref")
_NAME_FIELDS = ("name", "toolName", "tool_name")
# Tools on offer, and calls that failed to parse, look like calls and are not.
_NOT_CALLS = frozenset({"tools", "tool_choice", "invalid_tool_calls", "tool_call_chunks"})
# What instrumentations leave of a message when they are told not to record its content.
_SKELETON = frozenset({"role", "type", "index", "finish_reason", *_NAME_FIELDS, *_ID_FIELDS})
ARGUMENT_FIELDS = ("arguments", "args", "input")
_PLACEHOLDERS = frozenset({"", "null", "__redacted__", "redacted", "<redacted>", "<elided>"})


class Proposal(NamedTuple):
    id: str | None
    tool: str | None


class Payload(NamedTuple):
    """The value of one place, with its JSON unpacked."""

    value: Any
    flattened: bool  # spread over many attributes, any of which an SDK may have dropped


class ToolTraffic(NamedTuple):
    proposals: list[Proposal]
    result_ids: set[str]


def payloads(places: tuple[Place, ...], attributes: Attributes) -> list[Payload]:
    found = []
    for place in places:
        if "*" in place.key:
            if tree := _unflatten(place.key, attributes):
                found.append(Payload(tree, flattened=True))
        elif (value := place.read(attributes)) is not None:
            found.append(Payload(unpack(value), flattened=False))
    return found


def _unflatten(pattern: str, attributes: Attributes) -> dict[str, Any]:
    prefix = pattern.partition("*")[0]
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and fnmatchcase(key, pattern):
            *branches, leaf = key.removeprefix(prefix).split(".")
            node = tree
            for branch in branches:
                if not isinstance(node.get(branch), dict):
                    node[branch] = {}
                node = node[branch]
            node[leaf] = value
    return tree


def has_content(value: object) -> bool:
    """Whether anything was said, as opposed to roles, ids and placeholders."""
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if _is_call_without_arguments(node):
                return True
            pending.extend(child for key, child in node.items() if key not in _SKELETON)
        elif isinstance(node, list):
            pending.extend(node)
        elif isinstance(node, str):
            if len(node) > 16 or node.lower() not in _PLACEHOLDERS:
                return True
        elif node is not None:
            return True
    return False


def _is_call_without_arguments(node: dict[str, Any]) -> bool:
    """With content switched off, a call's arguments are absent and not empty."""
    is_named = not node.keys().isdisjoint(_NAME_FIELDS)
    return is_named and any(node.get(field) in ({}, []) for field in ARGUMENT_FIELDS)


def tool_traffic(value: object) -> ToolTraffic:
    """The calls proposed in some messages, in order, and the ids of the results among them."""
    proposals: list[Proposal] = []
    result_ids: set[str] = set()
    for node, is_call in _calls_and_results(value):
        # OpenInference wraps a call in `tool_call`, and OpenAI its name in `function`.
        # Haystack's result repeats its call as `origin`.
        node = _inner(node, "tool_call" if is_call else "origin")
        call_id = _text(node, _ID_FIELDS)
        if is_call:
            tool = _text(_inner(node, "function"), _NAME_FIELDS)
            if call_id or tool:
                proposals.append(Proposal(call_id, tool))
        elif call_id:
            result_ids.add(call_id)
    # LangChain repeats each call in the provider's shape beside its own.
    distinct = {call.id or position: call for position, call in enumerate(proposals)}
    return ToolTraffic(list(distinct.values()), result_ids)


def _calls_and_results(value: object) -> list[tuple[dict[str, Any], bool]]:
    found: list[tuple[dict[str, Any], bool]] = []
    pending: list[tuple[str, object]] = [("", value)]
    while pending:
        key, node = pending.pop()
        if isinstance(node, dict):
            kind = node.get("type")
            if key in _CALL_LISTS:  # flattened, so its keys are indexes
                pending.append((key, list(node.values())))
            elif kind in _RESULT_TYPES or key in _RESULT_HOLDERS or _is_tool_message(node):
                found.append((node, False))
            elif kind in _CALL_TYPES or key in _CALL_HOLDERS or "toolCallId" in node:
                found.append((node, True))
            else:
                pending += [
                    (name, child)
                    for name, child in node.items()
                    if isinstance(child, (dict, list)) and name not in _NOT_CALLS
                ][::-1]
        elif isinstance(node, list):
            if key in _CALL_LISTS:
                found += [(call, True) for call in node if isinstance(call, dict)]
            else:
                pending += [("", item) for item in reversed(node)]
    return found


def _is_tool_message(node: dict[str, Any]) -> bool:
    return bool(node.get("tool_call_id")) and node.get("role") != "assistant"


def _inner(node: dict[str, Any], key: str) -> dict[str, Any]:
    inner = node.get(key)
    return inner if isinstance(inner, dict) else node


def _text(node: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((text for key in keys if isinstance(text := node.get(key), str) and text), None)
