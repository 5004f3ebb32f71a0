"""A `_row_id` is `r` and 16 hexadecimal digits, so it fits in one number."""

import binascii

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_numbers(row_ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    if not len(row_ids):
        return np.empty(0, np.uint64)
    digits = pa.chunked_array(pc.binary_slice(row_ids.cast(pa.large_binary()), 1, 17).cast(pa.binary(16)))
    joined = digits.combine_chunks()
    data = joined.buffers()[1].slice(16 * joined.offset, 16 * len(joined))
    return np.frombuffer(binascii.unhexlify(memoryview(data)), ">u8").astype(np.uint64)


def to_ids(numbers: np.ndarray) -> list[str]:
    return [f"r{number:016x}" for number in numbers.tolist()]
