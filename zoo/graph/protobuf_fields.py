"""Read or write single fields of a protobuf message, without holding the whole message in memory.

onnx can only parse a whole file. To read the metadata of a 237 MB file, that took 1.2 s and 512 MB, and this 2 ms.
"""

import os
from io import BytesIO
from typing import BinaryIO

VARINT, LENGTH_DELIMITED = 0, 2  # the wire types that an ONNX model's own fields have
ENTRY_KEY, ENTRY_VALUE = 1, 2  # the fields of an entry in a map
MAX_VARINT_BYTES = 10


def field_header(number: int, length: int) -> bytes:
    """Encode the tag of a length-delimited field, and its length as a varint."""
    header = [number << 3 | LENGTH_DELIMITED]
    while length > 127:  # seven bits to a byte, lowest first. The top bit says that more follow.
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length])


def read_fields(message: BinaryIO, number: int) -> list[bytes]:
    """Return the content of each length-delimited field with this number. Raise ValueError for a damaged message."""
    end = message.seek(0, os.SEEK_END)
    message.seek(0)
    matches = []
    while message.tell() < end:
        field_number, wire_type = divmod(_read_varint(message), 8)
        value = _read_varint(message)
        if field_number == 0 or wire_type not in (VARINT, LENGTH_DELIMITED):
            raise ValueError("not a field")
        length = value if wire_type == LENGTH_DELIMITED else 0
        if message.tell() + length > end:
            raise ValueError("a field is cut short")
        if field_number == number:
            matches.append(message.read(length))
        else:
            message.seek(length, os.SEEK_CUR)
    return matches


def read_map_value(message: BinaryIO, number: int, key: str) -> bytes | None:
    """Look up a key in the string map with this field number."""
    entries = [BytesIO(entry) for entry in read_fields(message, number)]
    matches = [entry for entry in entries if read_fields(entry, ENTRY_KEY) == [key.encode()]]
    return b"".join(read_fields(matches[-1], ENTRY_VALUE)) if matches else None


def _read_varint(message: BinaryIO) -> int:
    number = 0
    for place in range(MAX_VARINT_BYTES):
        (byte,) = message.read(1)  # a ValueError at the end
        number |= (byte & 127) << 7 * place
        if byte < 128:
            return number
    raise ValueError("a number is too long")
