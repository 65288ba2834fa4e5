"""A proxy in front of the SuperLink that loses or refuses what a file tells it to.

python meddler.py FEDERATION HOST PORT LINK_PORT ORDERS_FILE
"""

import http.client
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

folder, host, port, link_port, orders = Path(sys.argv[1]), *sys.argv[2:5], Path(sys.argv[5])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        order = orders.read_text() if orders.exists() else ""
        if order == "502":
            return self.answer(502, b"Bad Gateway")
        if order == "lose a reply" and self.path.endswith("push-messages") and b"train" in body:
            orders.unlink()
            return self.answer(200, b"")
        if order == "cut a reply" and self.path.endswith("push-object") and len(body) > 5000:
            orders.unlink(missing_ok=True)
            return self.answer(502, b"Bad Gateway")
        trust = ssl.create_default_context(cafile=folder / "link-ca.crt")
        link = http.client.HTTPSConnection("127.0.0.1", int(link_port), context=trust)
        link.request("POST", self.path, body, dict(self.headers))
        response = link.getresponse()
        said = response.read()
        link.close()
        if order == "lose a message" and self.path.endswith("pull-messages") and b"train" in said:
            orders.unlink()
            said = b""
        return self.answer(response.status, said)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """Every poll would be a line."""


server = ThreadingHTTPServer((host, int(port)), Handler)
secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
secure.load_cert_chain(folder / "gateway.crt", folder / "gateway.key")
server.socket = secure.wrap_socket(server.socket, server_side=True)
server.serve_forever()
