"""The pre-trained models that `backbone = "auto"` chooses from."""

PARAKEET = "nvidia/parakeet-ctc-0.6b"
WAV2VEC2 = "facebook/wav2vec2-base-960h"
WHISPERS = ("openai/whisper-small", "openai/whisper-base", "openai/whisper-tiny")
