"""A mock of Google's OAuth token endpoint and of the metadata server."""

import base64
import json
import secrets
import time

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.loopback import Reply, Service, json_reply

EMAIL = "trainer@project.invalid"
KEY_ID = "key-1"
USER = {"client_id": "client", "client_secret": "client&secret=1", "refresh_token": "1//refresh+me"}
METADATA_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"


def new_key():
    return rsa.generate_private_key(65537, 2048)


def pem_of(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


def decode(part):
    return base64.urlsafe_b64decode(part + "==")


class GoogleTokens(Service):
    def __init__(self):
        super().__init__()
        self.key = new_key()
        self.lifetime = 3600  # what the next tokens claim; they are good until revoked
        self.issued = []
        self.valid = set()
        self.paths = []

    def service_account(self, key=None):
        """The content of a key file; only the default key is accepted."""
        return {
            "type": "service_account",
            "client_email": EMAIL,
            "private_key_id": KEY_ID,
            "private_key": pem_of(key or self.key),
            "token_uri": f"{self.endpoint}/token",
        }

    def authorized_user(self):
        return {"type": "authorized_user", "token_uri": f"{self.endpoint}/token"} | USER

    def revoke(self):
        self.valid = set()

    def answer(self, request):
        self.paths.append(request.path)
        if (request.method, request.path) == ("GET", METADATA_PATH):
            return self.issue() if request.headers["Metadata-Flavor"] == "Google" else Reply(403)
        if (request.method, request.path) != ("POST", "/token"):
            return Reply(404)
        if request.headers["Content-Type"] != "application/x-www-form-urlencoded":
            return json_reply({"error": "invalid_request"}, 400)
        if self.grants(request.form):
            return self.issue()
        return json_reply({"error": "invalid_grant", "error_description": "Bad grant."}, 400)

    def grants(self, form):
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return self.accepts(form["assertion"])
        return form == {"grant_type": "refresh_token"} | USER

    def accepts(self, assertion):
        signed, _, signature = assertion.rpartition(".")
        try:
            self.key.public_key().verify(
                decode(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except InvalidSignature:
            return False
        header, claims = (json.loads(decode(part)) for part in signed.split("."))
        return (
            not set(assertion) & set("+/=")
            and header == {"alg": "RS256", "typ": "JWT", "kid": KEY_ID}
            and claims["iss"] == EMAIL
            and claims["aud"] == "https://oauth2.googleapis.com/token"
            and claims["scope"] == "https://www.googleapis.com/auth/devstorage.read_write"
            and claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
        )

    def issue(self):
        token = f"ya29.{secrets.token_urlsafe(32)}"
        self.issued.append(token)
        self.valid.add(token)
        return json_reply({"access_token": token, "expires_in": self.lifetime})
