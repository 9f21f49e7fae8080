"""Azure's Blob service on loopback, with Microsoft's client, and the issuers of its tokens."""

import itertools
import time
from datetime import datetime, timedelta, timezone

from azure.storage.blob import ContainerClient, generate_container_sas

from support.azure_mock import ACCOUNT, KEY, AzureMock
from support.bucket import BucketServer
from support.loopback import Service, json_reply

RESOURCE = "https://storage.azure.com"


class AzureServer(BucketServer):
    """`env` has the account's key."""

    scheme = "az"
    section = "store.azure"

    def start(self):
        self.mock = self.stack.enter_context(AzureMock(self.bucket))
        self.endpoint = self.mock.endpoint
        self.account_url = f"{self.endpoint}/{ACCOUNT}"
        self.env = {"AZURE_STORAGE_ACCOUNT": ACCOUNT, "AZURE_STORAGE_KEY": KEY}
        self.client = self.connect({"account_name": ACCOUNT, "account_key": KEY})

    def connect(self, credential):
        client = ContainerClient(
            self.account_url,
            self.bucket,
            credential,
            use_env_settings=False,
            retry_total=0,
            max_single_put_size=2**22,
            max_single_get_size=2**22,
        )
        return self.stack.enter_context(client)

    def settings_through(self, proxy):
        return {"store.azure.endpoint": f"{proxy.endpoint}/{ACCOUNT}"}

    def sas(self, permission="rwdl", hours=1):
        expiry = datetime.now(timezone.utc) + timedelta(hours=hours)
        return generate_container_sas(
            ACCOUNT, self.bucket, KEY, permission=permission, expiry=expiry
        )

    def read(self, url):
        return self.client.download_blob(self.key(url)).readall()

    def write(self, url, data, **options):
        self.client.upload_blob(self.key(url), data, overwrite=True, **options)

    def names(self, url):
        prefix = self.prefix(url)
        return sorted(blob.name.removeprefix(prefix) for blob in self.client.list_blobs(prefix))

    def unfinished(self, url):
        """The blobs below the folder that have uncommitted blocks."""
        prefix = self.prefix(url)
        return sorted(
            name.removeprefix(prefix) for name in self.mock.uncommitted if name.startswith(prefix)
        )


class AzureIssuer(Service):
    """Entra ID and the managed identities' services. It gives each request a token for `mock`, and
    keeps in `asked` all that a real one would judge."""

    def __init__(self, mock, tls=None):
        super().__init__(tls)
        self.mock = mock
        self.asked = []
        self.refusal = None
        self.permissions = "rwdl"
        self.seconds = 3600
        self.numbers = itertools.count()

    def answer(self, request):
        if request.path.endswith("openid-configuration"):
            tenant = self.endpoint + request.path.partition("/v2.0")[0]
            return json_reply(
                {
                    "issuer": f"{tenant}/v2.0",
                    "token_endpoint": f"{tenant}/oauth2/v2.0/token",
                    "authorization_endpoint": f"{tenant}/oauth2/v2.0/authorize",
                }
            )
        headers = {
            name: request.headers[name] for name in ("Metadata", "X-Identity-Header", "Secret")
        }
        parameters = request.query | request.form
        parameters.pop("client_info", None)  # a wish of Microsoft's library
        self.asked.append((request.method, request.path, parameters, headers))
        if self.refusal:
            return json_reply({"error": "invalid_request", "error_description": self.refusal}, 400)
        token = f"bearer-token-{next(self.numbers)}"
        self.mock.tokens[token] = self.permissions
        answer = {"access_token": token, "token_type": "Bearer", "resource": RESOURCE}
        if request.method == "POST":
            return json_reply(answer | {"expires_in": self.seconds})
        if request.path.startswith("/metadata/"):
            answer["expires_in"] = str(self.seconds)
        return json_reply(answer | {"expires_on": str(int(time.time()) + self.seconds)})
