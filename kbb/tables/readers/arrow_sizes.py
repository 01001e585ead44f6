"""The sizes that compressed Arrow batches declare.

pyarrow decompresses a batch whole and has no call that tells its size first, so this reads the few fields of
the IPC metadata (File.fbs and Message.fbs in Arrow's format) that do.
"""

import struct
from collections.abc import Iterator

import pyarrow as pa

# Positions of fields in the flatbuffer tables Footer, Message, DictionaryBatch and RecordBatch.
_DICTIONARIES, _BATCHES = 2, 3
_HEADER = 2
_DICTIONARY_DATA = 1
_BUFFERS, _COMPRESSION = 2, 3


def unpacked_sizes(file: pa.NativeFile, indexed: bool) -> Iterator[int]:
    """The bytes that each batch takes once decompressed. The file form is `indexed`, and the stream form is not."""
    for message in _indexed_messages(file) if indexed else pa.ipc.MessageReader.open_stream(file):
        if message.type in ("record batch", "dictionary"):
            yield _unpacked_size(message)


def _indexed_messages(file: pa.NativeFile) -> Iterator[pa.Message]:
    end = file.size() - struct.calcsize("<i6s")
    length = min(_read("<I", file.read_at(4, end), 0), end)
    footer = file.read_at(length, end - length)
    for field in (_DICTIONARIES, _BATCHES):
        for start, _, _ in _vector("<qi4xq", footer, _child(footer, _read("<I", footer, 0), field)):
            file.seek(start)
            yield pa.ipc.read_message(file)


def _unpacked_size(message: pa.Message) -> int:
    metadata, body = message.metadata.to_pybytes(), memoryview(message.body)
    batch = _child(metadata, _read("<I", metadata, 0), _HEADER)
    if message.type == "dictionary":
        batch = _child(metadata, batch, _DICTIONARY_DATA)
    if not _child(metadata, batch, _COMPRESSION):
        return len(body)
    spans = _vector("<qq", metadata, _child(metadata, batch, _BUFFERS))
    # A compressed buffer begins with its full length, or with -1 if it was left as it is.
    return sum(max(_read("<q", body, start), length) for start, length in spans if length)


def _child(metadata: bytes, table: int, field: int) -> int:
    """Where a table's field points, or 0 if it is absent."""
    directory, slot = table - _read("<i", metadata, table), 4 + 2 * field
    offset = _read("<H", metadata, directory + slot) if slot < _read("<H", metadata, directory) else 0
    return table + offset + _read("<I", metadata, table + offset) if offset else 0


def _vector(form: str, metadata: bytes, start: int) -> Iterator[tuple[int, ...]]:
    count = _read("<I", metadata, start) if start else 0
    return struct.iter_unpack(form, metadata[start + 4 :][: count * struct.calcsize(form)])


def _read(form: str, data: bytes | memoryview, position: int) -> int:
    return struct.unpack_from(form, data, position)[0]
