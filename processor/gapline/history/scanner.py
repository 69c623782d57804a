"""Finding the sequences in one string: JSON's lists and objects at any depth, and plain text."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapline.content import messages, syntax
from gapline.fingerprints import combine, fingerprint
from gapline.history.memory import History
from gapline.history.sequence import LEAST_BYTES, LEAST_INNER_BYTES, Sequence, digest_of

LIST: Final = 0
OBJECT: Final = 1
TEXT: Final = 2

_DEEPEST: Final = 16
_CLAUSE_BYTES: Final = 32  # the least
_PIECE_BYTES: Final = 1024  # of text, on average
_LONGEST_PIECE: Final = 16384


@final
@mypyc_attr(acyclic=True)
class Found:
    def __init__(self, sequence: Sequence, form: i64, level: i64) -> None:
        self.sequence = sequence
        self.form = form
        self.level = level


@final
@mypyc_attr(acyclic=True)
class Scanner:
    def __init__(self, data: bytes, history: History, variety: i64, reads_objects: bool) -> None:
        self._found: list[Found] = []
        self._data = data
        self._history = history
        self._variety = variety
        self._reads_objects = reads_objects
        self._message_lists: i64 = 0

    def scan(self) -> list[Found]:
        """Inner sequences come before outer ones, and none lies in another's stretch."""
        self._string(0, len(self._data), 0, 0, LEAST_BYTES)
        return self._found

    def _string(self, start: i64, end: i64, level: i64, depth: i64, least: i64) -> None:
        at = syntax.skip_space(self._data, start, end)
        if syntax.opens_json(self._data, at, end, level):
            start = syntax.skip_space(self._data, self._value(at, end, level, depth, least), end)
        least = max(least, LEAST_INNER_BYTES) if level else least
        if end - start >= least:
            self._text(start, end, level, least)

    def _value(self, at: i64, end: i64, level: i64, depth: i64, least: i64) -> i64:
        """Gives where it ends."""
        data = self._data
        if at == end:
            return end
        is_opened = syntax.is_container(data, at) and depth < _DEEPEST
        stop = syntax.skip_value(data, at, min(end, at + least) if is_opened else end, level)
        if stop == syntax.UNCLOSED:
            return self._container(at, end, level, depth + 1, least) if is_opened else end
        if stop - at >= least and syntax.is_quote(data, at, end, level):
            self._string(at + (1 << level), stop - (1 << level), level + 1, depth + 1, least)
        return stop

    def _container(self, opening: i64, end: i64, level: i64, depth: i64, least: i64) -> i64:
        data, inner = self._data, len(self._found)
        form = OBJECT if data[opening] == syntax.OPEN_OBJECT else LIST
        at = syntax.skip_space(data, opening + 1, end)
        sequence = self._sequence(form, level, at)
        while at < end and not syntax.is_closing(data, at):
            message_lists = self._message_lists
            if form == OBJECT:
                name_end = self._value(at, end, level, _DEEPEST, end)
                value = syntax.skip_separator(data, name_end, end)
                stop = self._value(value, end, level, depth, least)
            else:
                stop = self._element(at, end, level, depth)
            # What holds a conversation keeps its frame, so that the conversation can be shown.
            is_frame = self._message_lists > message_lists and not messages.is_message(
                sequence.shape
            )
            is_read = stop < end and not is_frame and (form == LIST or self._reads_objects)
            piece = data[at:stop] if is_read else b""
            sequence.add(digest_of(piece) if is_read else i64(0), stop, data[sequence.end : at])
            if form == LIST and sequence.count == 1:
                known = sequence.known_shape()
                sequence.shape = known if known >= 0 else messages.shape_of_json(piece, level)
            sequence.follow(data, end)
            at = syntax.skip_separator(data, sequence.end, end)
        self._message_lists += 1 if messages.is_message(sequence.shape) else 0
        self._close(sequence, form, level, max(least, LEAST_INNER_BYTES * form), inner)
        return min(at + 1, end)

    def _element(self, at: i64, end: i64, level: i64, depth: i64) -> i64:
        """Numbers are too small to count one by one, so a row of them is one piece."""
        data = self._data
        while True:
            is_scalar = not (syntax.is_container(data, at) or syntax.is_quote(data, at, end, level))
            stop = self._value(at, end, level, depth, LEAST_INNER_BYTES)
            if not is_scalar:
                return stop
            at = syntax.skip_separator(data, stop, end)
            if at == end or syntax.is_closing(data, at):
                return stop

    def _text(self, start: i64, end: i64, level: i64, least: i64) -> None:
        data, sequence = self._data, self._sequence(TEXT, level, start)
        anchor = next_anchor = start
        while sequence.end < end:
            at = sequence.end
            if at >= next_anchor:
                anchor, next_anchor = at, self._next_anchor(at, end)
            # Far from any anchor, pieces double, which still finds a text that has only grown.
            stop = min(at + min(max(at - anchor, LEAST_BYTES), _LONGEST_PIECE), next_anchor)
            while stop < next_anchor and not syntax.is_boundary(data, at, stop):
                stop += 1
            sequence.add(digest_of(data[at:stop]), stop)
            sequence.follow(data, end)
        self._close(sequence, TEXT, level, least, len(self._found))

    def _next_anchor(self, at: i64, end: i64) -> i64:
        """After a comma that the clause before it picks, so in any text that has this clause."""
        data = self._data
        while True:
            comma: i64 = data.find(b",", at + _CLAUSE_BYTES, end)
            if comma < 0:
                return end
            if fingerprint(data, comma - _CLAUSE_BYTES, comma) % _PIECE_BYTES < comma - at:
                return comma + 1
            at = comma

    def _sequence(self, form: i64, level: i64, start: i64) -> Sequence:
        return Sequence(self._history, combine(self._variety, 4 * level + form), start)

    def _close(self, sequence: Sequence, form: i64, level: i64, least: i64, inner: i64) -> None:
        sequence.close(least)
        if sequence.stretches and len(self._found) > inner:
            self._found[inner:] = _outside(sequence, self._found[inner:])
        if sequence.end - sequence.start >= least:
            self._found.append(Found(sequence, form, level))


def _outside(outer: Sequence, inner: list[Found]) -> list[Found]:
    kept: list[Found] = []
    stretches, at = outer.stretches, 0
    for found in inner:
        end = found.sequence.end
        while at < len(stretches) and outer.end_of(stretches[at].stop - 1) < end:
            at += 1
        if at == len(stretches) or end <= outer.start_of(stretches[at].first):
            kept.append(found)
    return kept
