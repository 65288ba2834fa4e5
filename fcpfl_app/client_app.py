"""Flower's entry point for a site."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fcpfl_app.site.gate import answer

app = ClientApp()


@app.query()
@app.train()
@app.evaluate()
def handle(message: Message, context: Context) -> Message:
    content = answer(message.content, context)
    return Message(content, reply_to=message)
