"""Parses a request, unless its many small fields would take far more memory than its bytes."""

from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError

from masklight import InvalidInput, LimitExceeded
from masklight_client.v1 import masklight_pb2 as pb

MOST_BESIDE_IMAGES = 2**18  # bytes; an empty message in a list grows from 2 bytes to some hundreds
VARINT, LENGTH_DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


def parse_request(rpc: str, content: bytes) -> Any:
    kind = getattr(pb, f"{rpc}Request")
    try:
        if len(content) > MOST_BESIDE_IMAGES:
            _spend(memoryview(content), kind.DESCRIPTOR, MOST_BESIDE_IMAGES)
        return kind.FromString(content)
    except DecodeError, IndexError, KeyError:
        raise InvalidInput(f"the message is no {rpc}Request") from None


def _spend(content: memoryview, descriptor: Descriptor, allowance: int) -> int:
    """What is left of the allowance after a message's fields. Those of type `bytes`, the images, cost nothing."""
    while content:
        length = len(content)
        tag, content = _varint(content)
        size = FIXED_SIZES[tag & 7] if tag & 7 not in (VARINT, LENGTH_DELIMITED) else 0
        if not size:
            number, content = _varint(content)
            size = number if tag & 7 == LENGTH_DELIMITED else 0
        field = descriptor.fields_by_number.get(tag >> 3)
        allowance -= length - len(content)
        if field and field.message_type and field.message_type.file is pb.DESCRIPTOR:
            allowance = _spend(content[:size], field.message_type, allowance)
        elif not field or field.type != field.TYPE_BYTES:
            allowance -= size
        if allowance < 0:
            raise LimitExceeded(f"the request has over {MOST_BESIDE_IMAGES:,} bytes beside its images")
        content = content[size:]
    return allowance


def _varint(content: memoryview) -> tuple[int, memoryview]:
    number = 0
    for position in range(10):
        number |= (content[position] & 0x7F) << 7 * position
        if content[position] < 0x80:
            return number, content[position + 1 :]
    raise DecodeError
