"""Each run of three bytes in many texts at once."""

import numpy as np
import pandas as pd
import pyarrow as pa

_LONGEST = 120  # characters that are looked at


def trigrams(labels: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Their keys, and the label that each is from. All digits are alike, since the next number is no news."""
    texts = (
        pa.chunked_array(pa.array(" " + labels.str[:_LONGEST] + " ")).cast(pa.large_string()).combine_chunks()
    )
    _, ends, characters = texts.buffers()
    offsets = np.frombuffer(ends, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    codes = np.frombuffer(characters or b"", np.uint8)[offsets[0] : offsets[-1]].astype(np.uint64)
    codes[(ord("0") <= codes) & (codes <= ord("9"))] = ord("0")
    owners = np.repeat(np.arange(len(texts)), np.diff(offsets))
    is_whole = owners[:-2] == owners[2:]
    return (codes[:-2] << 16 | codes[1:-1] << 8 | codes[2:])[is_whole], owners[:-2][is_whole]
