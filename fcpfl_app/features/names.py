"""The features' names and units."""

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
TIMBRE = "timbre"  # not one of the paper's, so the selection never takes it
