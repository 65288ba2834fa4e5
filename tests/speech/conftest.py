import pytest


@pytest.fixture(scope="session")
def tiny_models(tiny, tmp_path_factory):
    """A folder for each family."""
    from tests.speech.tiny_parakeet import tiny_parakeet
    from tests.speech.tiny_whisper import tiny_whisper

    return {
        "wav2vec2": tiny,
        "parakeet": tiny_parakeet(tmp_path_factory.mktemp("parakeet")),
        "whisper": tiny_whisper(tmp_path_factory.mktemp("whisper")),
    }
