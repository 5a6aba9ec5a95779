"""A sound card's recording, through SciPy, as (samples, channels)."""

import warnings

import numpy as np

from spilift.captures.formats.contents import (
    Contents,
    Format,
    Source,
    check_value_count,
    starts_with,
)
from spilift.errors import SpiliftError

_SILENCE_IN_8_BITS = 128


def _read(source: Source) -> Contents:
    from scipy.io import wavfile

    with warnings.catch_warnings():
        # Recorders add chunks of their own, which SciPy warns about and rightly skips.
        warnings.simplefilter("ignore", wavfile.WavFileWarning)
        warnings.filterwarnings("error", "Reached EOF", wavfile.WavFileWarning)
        try:
            _, samples = wavfile.read(source.path)
        except wavfile.WavFileWarning as error:
            raise SpiliftError(
                "The WAV file is shorter than its header says. Copy it again once it is closed."
            ) from error
    check_value_count(samples.size)
    if samples.dtype == np.uint8:
        samples = samples.astype(np.int16) - _SILENCE_IN_8_BITS
    return Contents({"readings": samples})


WAV = Format("WAV", starts_with(b"RIFF", b"RIFX", b"RF64"), _read)
