"""Eight bytes for each text, to find it again among millions."""

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.texts import bytes_of

_MOST_BYTES = 256  # texts that differ only further on have one hash
_ODD = 0x9E3779B97F4A7C15


def hashes_of(keys: pa.Array) -> pa.Array:
    """Arrow offers no hash, so each eight bytes are mixed as a number. Padding adds nothing."""
    keys = pc.binary_slice(keys.view(pa.binary()), 0, _MOST_BYTES)
    lanes = -(-(pc.max(pc.binary_length(keys)).as_py() or 1) // 8)
    padded = bytes_of(pc.ascii_rpad(keys.view(pa.string()), lanes * 8, "\0"))
    words = pa.Array.from_buffers(pa.uint64(), len(keys) * lanes, [None, pa.py_buffer(padded)])
    total = pa.repeat(_word(0), len(keys))
    for lane in range(lanes):
        mixed = pc.multiply(words.take(pa.arange(lane, len(words), lanes)), _word(_ODD * (2 * lane + 1)))
        mixed = pc.bit_wise_xor(mixed, pc.shift_right(mixed, _word(32)))
        total = pc.add(total, pc.multiply(mixed, _word(_ODD)))
    return total


def repeated(hashes: list[pa.Array]) -> pa.Array:
    """A sixteenth at a time, so that sorting needs little memory."""
    found = [pa.array([], pa.uint64())]
    shares = [pc.shift_right(each, _word(60)).cast(pa.uint8()) for each in hashes]
    for share in range(16 * bool(hashes)):
        picked = (
            each.filter(pc.equal(its, pa.scalar(share, pa.uint8())))
            for each, its in zip(hashes, shares, strict=True)
        )
        ordered = pa.concat_arrays(list(picked)).sort()
        found.append(ordered[1:].filter(pc.equal(ordered[1:], ordered[:-1])))
    return pc.unique(pa.concat_arrays(found))


def _word(number: int) -> pa.Scalar:
    return pa.scalar(number % 2**64, pa.uint64())
