"""A real HTTP proxy on loopback, which leads to one port of this machine and to nothing else."""

import datetime
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Proxy(socketserver.ThreadingTCPServer):
    """Relays each connection to `target_port`. `heard` is all that clients sent.

    With `certificate`, it decrypts what is tunnelled, as a company's proxy does.
    """

    daemon_threads = True

    def __init__(self, target_port, certificate=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = ("127.0.0.1", target_port)
        self.certificate = certificate
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.heard = bytearray()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with suppress(OSError), socket.create_connection(self.server.target) as service:
            if client.recv(7, socket.MSG_PEEK) == b"CONNECT":
                self.server.heard += client.recv(65536)
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.server.certificate)
                client = context.wrap_socket(client, server_side=True)
            with client:
                self._copy(client, service)

    def _copy(self, client, service):
        while True:
            ready, _, _ = select.select([client, service], [], [])
            source = ready[0]
            data = source.recv(65536)
            if not data:
                return
            if source is client:
                self.server.heard += data
                service.sendall(data)
            else:
                client.sendall(data)


def make_certificate(path):
    """Write a self-signed certificate for localhost, in one file with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return path
