"""The little of protobuf's framing that it takes to write messages without parsing them."""

FIRST_FIELD, SECOND_FIELD = b"\x0a", b"\x12"  # the tags of length-delimited fields 1 and 2


class _Varints(dict[int, bytes]):
    """`VARINT[n]` is the encoding of n. The small ones, most lengths among them, are ready made."""

    def __missing__(self, number: int) -> bytes:
        encoded = b""
        while number >= _READY_MADE:
            encoded += _CONTINUED[number & 0x7F]
            number >>= 7
        return encoded + self[number]


_READY_MADE = 4096
_CONTINUED = [bytes([low | 0x80]) for low in range(0x80)]
VARINT = _Varints(
    (number, bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80, number >> 7]))
    for number in range(_READY_MADE)
)


def framed(tag: bytes, content: bytes) -> bytes:
    return tag + VARINT[len(content)] + content
