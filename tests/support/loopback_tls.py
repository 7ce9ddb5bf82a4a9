"""A self-signed certificate for 127.0.0.1, fit for a server and for a client."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class LoopbackTls:
    def __init__(self, folder):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=loopback")
        address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        day = timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
            .add_extension(x509.SubjectAlternativeName([address]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        self.cert, self.key = str(folder / "loopback.crt"), str(folder / "loopback.key")
        with open(self.cert, "wb") as cert_file, open(self.key, "wb") as key_file:
            cert_file.write(certificate.public_bytes(pem))
            key_file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))

    def server_context(self, *, asks_client=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        if asks_client:
            context.load_verify_locations(self.cert)
            context.verify_mode = ssl.CERT_OPTIONAL
        return context
