"""A chart repository that wants a login, and an admission webhook, over the folder that this runs in.

Writes the two ports to the file `ports`.
"""

import base64
import itertools
import json
import ssl
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

LOGIN = "Basic " + base64.b64encode(b"reader:canary-login").decode()
CALLS_WHILE_STARTING = 3
calls = itertools.count()


class Repository(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] == LOGIN:
            super().do_GET()
        else:
            self.send_error(HTTPStatus.UNAUTHORIZED)


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))[
            "request"
        ]
        if next(calls) < CALLS_WHILE_STARTING:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
            return
        response = {
            "uid": request["uid"],
            "allowed": request["name"] != "unwanted",
            "status": {"message": "no such database is wanted"},
        }
        review = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response,
        }
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


repository = HTTPServer(("10.77.0.1", 0), Repository)
webhook = HTTPServer(("10.77.0.1", 0), Webhook)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("tls.crt", "tls.key")
webhook.socket = tls.wrap_socket(webhook.socket, server_side=True)
threading.Thread(target=repository.serve_forever, daemon=True).start()
Path("ports").write_text(f"{repository.server_port} {webhook.server_port}\n")
webhook.serve_forever()
