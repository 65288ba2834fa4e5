"""A site's copy of the language model that a coordinator's user gave."""

from fcpfl_app.base.files import content_hash
from fcpfl_app.base.parts import SHARED
from fcpfl_app.protocol.messages import Acknowledgement, Parts
from fcpfl_app.protocol.recognition import DeliverLanguageModelRequest
from fcpfl_app.protocol.wire import ProtocolError
from fcpfl_app.site.draft import Draft
from fcpfl_app.speech import language_models


def lacks(digest: str | None) -> bool:
    if digest is None:
        return False
    path = language_models.path_of(digest)
    return not path.is_file() or content_hash(path) != digest


def receive(request: DeliverLanguageModelRequest, parts: Parts) -> Draft:
    if (file := parts.get(SHARED, {}).get(request.array)) is None:
        raise ProtocolError("The language model's file is not in the message.")
    language_models.keep(file.tobytes(), request.digest)
    return Draft(Acknowledgement(site=request.site))
