"""Settling `backbone = "auto"` and `language = "auto"`."""

from fcpfl_app.config.backbones import WAV2VEC2
from fcpfl_app.config.keys import Config


def settled(config: Config) -> Config:
    backbone = WAV2VEC2 if config.backbone == "auto" else config.backbone
    language = "en" if config.language == "auto" else config.language
    return config.model_copy(update={"backbone": backbone, "language": language})
