"""An OIDC token endpoint on loopback. Its tokens are unsigned, as Kafka's default validator expects."""

import base64
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl

from .servers import HOST


def unsigned_token(scope: str, lifetime: float = 3600) -> str:
    claims = {"sub": "ebbing", "scope": scope, "iat": time.time() - 1, "exp": time.time() + lifetime}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return "".join(f"{part.decode().rstrip('=')}." for part in parts)


class Issuer:
    def __init__(self, lifetime: float = 3600) -> None:
        self.client_id, self.secret = "ebbing", secrets.token_hex(16)
        self.lifetime, self.down, self.calls = lifetime, False, 0
        self.issued: list[str] = []

    def __enter__(self) -> Self:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                status, body = answer(self.path, self.headers["Authorization"], form)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}/token"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path: str, authorization: str, form: dict[str, str]) -> tuple[int, object]:
        self.calls += 1
        login = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if self.down or path != "/token":
            return 503 if self.down else 404, "no"
        if login != f"{self.client_id}:{self.secret}":
            # An issuer may echo what it was sent, and that must not reach a log.
            return 401, {"error": "invalid_client", "error_description": f"unknown: {login}"}
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        if "scope" not in form:
            return 400, {"error": "invalid_scope"}
        self.issued.append(token := unsigned_token(form["scope"], self.lifetime))
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
