"""Settling `backbone = "auto"` and `language = "auto"`."""

from fcpfl_app.config.keys import Config
from fcpfl_app.speech.stock import WAV2VEC2


def settled(config: Config) -> Config:
    backbone = WAV2VEC2 if config.backbone == "auto" else config.backbone
    language = "en" if config.language == "auto" else config.language
    return config.model_copy(update={"backbone": backbone, "language": language})
