"""Flower's entry point for a site."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fcpfl_app.base.files import cache_root
from fcpfl_app.base.hashes import stored_hashes
from fcpfl_app.site.gate import answer

app = ClientApp()


@app.query()
@app.train()
@app.evaluate()
def handle(message: Message, context: Context) -> Message:
    with stored_hashes(cache_root()):  # Flower's own node starts a new process for every message
        content = answer(message.content, context)
    return Message(content, reply_to=message)
