"""The features' names and units."""

from fcpfl_app.values import Floats

Features = dict[str, Floats]  # name to values: a vector for one utterance, a matrix for many

ACOUSTIC = {
    "f0-std": "semitones",
    "mfcc": "13 coefficients",
    "energy-mean": "dB full scale",
    "energy-std": "dB",
    "pause-rate": "share of time",
    "pause-mean": "s",
    "pause-count": "pauses",
    "voiced-rate": "share of speech",
}
RECOGNISED = {
    "word-rate": "words/s",
    "speech-rate-variance": "(words/s)²",
    "embedding": "principal components",
}
UNITS = ACOUSTIC | RECOGNISED
ELEVEN = tuple(UNITS)
