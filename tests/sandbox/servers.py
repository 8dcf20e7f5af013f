"""Servers on the loopback, for the tests of the `strict` level."""

import hashlib
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Site(SimpleHTTPRequestHandler):
    """Serves a folder, and answers a POST with its body's digest. The server's `seen` lists each request."""

    protocol_version = "HTTP/1.1"

    def parse_request(self):
        is_read = super().parse_request()
        self.server.seen.append((self.requestline, self.headers))
        return is_read

    def do_POST(self):
        digest = hashlib.sha256(self._read_body()).hexdigest().encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(digest)))
        self.end_headers()
        self.wfile.write(digest)

    def _read_body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *_):
        pass


class UsersProxy(Site):
    """Stands for a company's proxy. It resolves no name: it serves the folder itself, or tunnels to `tunnel_port`."""

    def translate_path(self, path):
        return super().translate_path(urlsplit(path).path)

    def do_CONNECT(self):
        self.close_connection = True
        if not self.server.tunnel_port:
            self.send_error(407)
            return
        with socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as site:
            self.send_response(200)
            self.end_headers()
            upward = threading.Thread(target=_copy, args=(self.connection, site))
            upward.start()
            _copy(site, self.connection)
            upward.join()


def _copy(source, target):
    with suppress(OSError):
        while block := source.recv(65536):
            target.sendall(block)
        target.shutdown(socket.SHUT_WR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        """Tests hang up on purpose."""


@contextmanager
def serving(folder, handler=Site, *, certificate=None, tunnel_port=None):
    with _Server(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        server.seen = []
        server.tunnel_port = tunnel_port
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, f"{certificate}.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def make_certificate(path, name):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{path}.key"]
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    subprocess.run(["openssl", "req", "-x509", *key, *subject, "-out", path], check=True, capture_output=True)
    return path
