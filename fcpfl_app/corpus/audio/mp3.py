"""The length of an MP3 file that does not state it."""

import re
from pathlib import Path

_KILOBITS = {  # by the header's index, for MPEG 1 and for the later, lower rates
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb].", re.DOTALL)
_LOOKED_AT = 2**17


def frames(path: Path, rate: int, claimed: int) -> int | None:
    """libsndfile divides the file's size, cover picture and all, by that of the first frame.

    None if the bit rate varies: libsndfile would stop reading at its wrong guess.
    """
    with path.open("rb") as file:
        head = file.read(10)
        tag = 10 + sum(b << 7 * i for i, b in enumerate(head[:5:-1])) if head[:3] == b"ID3" else 0
        file.seek(tag)
        data = file.read(_LOOKED_AT)
    frame = _FRAME.search(data)
    if not frame or re.search(rb"Xing|Info", data[frame.start() :][:48]):
        return claimed
    first_version, rates = rate >= 32_000, set()
    while frame and (kilobits := _KILOBITS[first_version][frame[0][2] >> 4]):
        rates.add(kilobits)
        size = (144_000 if first_version else 72_000) * kilobits // rate + (frame[0][2] >> 1 & 1)
        frame = _FRAME.match(data, frame.start() + size)
    if len(rates) != 1:
        return None if rates else claimed
    return min(claimed, (path.stat().st_size - tag) * rate // (125 * rates.pop()))
