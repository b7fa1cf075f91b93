"""Serves HTTP with keep-alive: a thread for each connection, and one call at a time."""

import gc
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from io import BytesIO
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from moto.core.request import (
    PRESERVED_HEADER_NAMES_ENVIRON_KEY,
    Request,
    environ_key_for_header,
    should_preserve_original_header_name,
)
from moto.core.routing import get_service_router
from moto.core.utils import get_service_model
from werkzeug.http import http_date
from werkzeug.serving import DechunkedInput

from lastrites.target.sandbox.server import registry
from lastrites.target.sandbox.server.calls import HttpReply
from lastrites.target.sandbox.server.dispatch import respond
from lastrites.target.sandbox.server.state import clock, server_lock

# In the order that a drill first needs them.
PRELOADED_SERVICES = (
    *("kms", "s3", "sts", "rds", "resourcegroupstaggingapi"),
    *("ec2", "dynamodb", "secretsmanager", "backup", "cloudtrail"),
)


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_call(self) -> None:
        try:
            request = self._read()
        except ValueError:
            self.send_error(400)
            return
        with server_lock:
            reply = respond(request)
        self._write(reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = do_OPTIONS = handle_call  # noqa: N815

    def date_time_string(self, timestamp: float | None = None) -> str:
        return http_date(clock.now())

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since URLs hold object names."""

    def _read(self) -> Request:
        environ: dict[str, Any] = {environ_key_for_header(name): text for name, text in self.headers.items()}
        if environ.pop("HTTP_TRANSFER_ENCODING", "").lower() == "chunked":
            body = DechunkedInput(self.rfile).readall()  # type: ignore[arg-type]
        else:
            body = self.rfile.read(max(0, int(environ.get("CONTENT_LENGTH", 0))))
        target = self.requestline.split()[1]  # self.path has lost any doubled slash
        path, _, query = target.partition("?")
        if not path.startswith("/"):  # we are being used as a proxy
            path = urlsplit(path).path or "/"
        kept = filter(should_preserve_original_header_name, self.headers)
        request = Request(
            environ
            | {
                "REQUEST_METHOD": self.command,
                "RAW_URI": path,
                "PATH_INFO": unquote(path, "latin-1"),
                "QUERY_STRING": query,
                "CONTENT_LENGTH": str(len(body)),
                "SERVER_NAME": "127.0.0.1",
                "wsgi.url_scheme": "http",
                "wsgi.input": BytesIO(body),
                PRESERVED_HEADER_NAMES_ENVIRON_KEY: {environ_key_for_header(name): name for name in kept},
            }
        )
        request.from_wsgi_server = True
        request.get_data()
        return request

    def _write(self, reply: HttpReply) -> None:
        headers = {"x-amzn-requestid": uuid4()} | reply.headers | {"date": self.date_time_string()}
        if self.command != "HEAD" or "content-length" not in headers:
            headers["content-length"] = 0 if reply.status in (204, 304) else len(reply.body)
        body = reply.body if self.command != "HEAD" and headers["content-length"] else b""
        lines = (f"{name}: {value}" for name, value in headers.items() if value is not None)
        head = f"HTTP/1.1 {reply.status} {self.responses[reply.status][0]}\r\n"
        head += "".join(line.replace("\r", " ").replace("\n", " ") + "\r\n" for line in lines)
        self.wfile.write(f"{head}\r\n".encode("latin-1", "replace") + body)


def serve(listener: socket.socket) -> NoReturn:
    threading.Thread(target=_warm_up, daemon=True).start()
    while True:
        threading.Thread(target=_serve_connection, args=listener.accept(), daemon=True).start()


def _serve_connection(client: socket.socket, address: Any) -> None:
    with client, suppress(OSError):
        Connection(client, address, None)  # type: ignore[arg-type]


def _warm_up() -> None:
    """Loads the usual services while the client is still importing its own libraries."""
    try:
        for service in PRELOADED_SERVICES:
            time.sleep(0.001)  # lets a waiting call take the lock
            with server_lock:
                registry.moto_routes(service)
                registry.load_corrections(service)
                get_service_router(service)._get_router(get_service_model(service).protocol)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
