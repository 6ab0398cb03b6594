"""One Azure Storage account: its endpoints and its credential, in the form each client wants."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qs, urlsplit

import xxhash

from loadonce.errors import ConfigError
from loadonce.extras import needs_extra
from loadonce.redaction import remember_secret

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken, TokenCredential
    from azure.data.tables import TableClient
    from obstore.store import AzureStore

SHARED_STORAGE = "LOADONCE_STORAGE"
"""The setting that names the account of the queues and the shared manifest, as Functions spells one."""

Service = Literal["blob", "queue", "table"]
_SERVICES: tuple[Service, ...] = ("blob", "queue", "table")
_TOKEN_SCOPE = "https://storage.azure.com/.default"
# The account and key that Microsoft publishes for its emulator.
_EMULATOR = (
    "AccountName=devstoreaccount1;"
    "AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==;"
    "BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;"
    "QueueEndpoint=http://127.0.0.1:10001/devstoreaccount1;"
    "TableEndpoint=http://127.0.0.1:10002/devstoreaccount1"
)


@dataclass(frozen=True)
class AzureAccount:
    """With neither key nor SAS, it signs in with Microsoft Entra."""

    name: str
    key: str | None = field(default=None, repr=False)
    sas: str | None = field(default=None, repr=False)
    endpoints: tuple[tuple[Service, str], ...] = ()
    suffix: str = "core.windows.net"

    def __post_init__(self) -> None:
        for secret in (self.key, self.sas, *parse_qs(self.sas or "").get("sig", ())):
            remember_secret(secret or "")

    def endpoint(self, service: Service) -> str:
        return dict(self.endpoints).get(service, f"https://{self.name}.{service}.{self.suffix}").rstrip("/")

    def sdk_credential(self) -> Any:
        """The `credential` argument of the Azure SDK's clients."""
        with needs_extra("azure"):
            from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
        if self.key:
            return AzureNamedKeyCredential(self.name, self.key)
        return AzureSasCredential(self.sas) if self.sas else _identity()

    def table_client(self, table: str) -> "TableClient":
        from azure.data.tables import TableClient

        return TableClient(self.endpoint("table"), table, credential=self.sdk_credential())

    def delta_options(self) -> dict[str, str]:
        """Storage options for delta-rs. Ask again for each snapshot: a token expires."""
        options = {**self._store_options(), "allow_http": str(self._is_plain_http()).lower()}
        if not (self.key or self.sas):
            # delta-rs misses the Functions identity endpoint, and a token outranks stray keys.
            options["azure_storage_token"] = _token().token
        return options

    def object_store(self, container: str, prefix: str = "", **client_options: Any) -> "AzureStore":
        from obstore.store import AzureStore

        options: Any = self._store_options()
        client: Any = {"allow_http": self._is_plain_http(), **client_options}
        provider: Any = None if self.key or self.sas else _store_token
        return AzureStore(
            container,
            prefix=prefix or None,
            config=options,
            client_options=client,
            credential_provider=provider,
        )

    def _is_plain_http(self) -> bool:
        return self.endpoint("blob").startswith("http://")

    def _store_options(self) -> dict[str, str]:
        options = {"azure_storage_account_name": self.name, "azure_storage_endpoint": self.endpoint("blob")}
        if self.key:
            options["azure_storage_account_key"] = self.key
        elif self.sas:
            options["azure_storage_sas_key"] = self.sas
        return options


def error_code(error: Exception) -> str:
    """The service's name for an SDK error, or empty if it gave none."""
    code = getattr(error, "error_code", None) or ""
    return str(getattr(code, "value", code))


def error_cause(error: Exception) -> str:
    """Without the request id and the response, which the SDK adds on further lines."""
    return next(iter(str(error).splitlines()), "")


def find_account(
    name: str | None = None,
    *,
    key: str | None = None,
    sas: str | None = None,
    connection_string: str | None = None,
) -> AzureAccount:
    """The account that a config or URL names, with what it leaves out taken from the environment."""
    if connection_string:
        return _parse_connection_string(connection_string, "connection_string")
    known = next((account for account in _environment_accounts() if name in (None, account.name)), None)
    if known is None:
        if name is None:
            raise ConfigError(
                "No Azure Storage account is named. Set AZURE_STORAGE_CONNECTION_STRING or "
                "AZURE_STORAGE_ACCOUNT_NAME, or give account_name in the config."
            )
        known = AzureAccount(name)
    if key or sas:
        return AzureAccount(known.name, key, sas.lstrip("?") if sas else None, known.endpoints, known.suffix)
    return known


def shared_account() -> AzureAccount | None:
    """The account that `LOADONCE_STORAGE` names, as a connection string or as `__…ServiceUri` settings."""
    if connection_string := os.environ.get(SHARED_STORAGE):
        return _parse_connection_string(connection_string, SHARED_STORAGE)
    endpoints = tuple(
        (service, uri) for service in _SERVICES if (uri := os.environ.get(f"{SHARED_STORAGE}__{service}ServiceUri"))
    )
    return AzureAccount(_account_in(endpoints[0][1]), endpoints=endpoints) if endpoints else None


def _environment_accounts() -> list[AzureAccount]:
    accounts = []
    if connection_string := os.environ.get("AZURE_STORAGE_CONNECTION_STRING"):
        accounts.append(_parse_connection_string(connection_string, "AZURE_STORAGE_CONNECTION_STRING"))
    if name := os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"):
        sas = os.environ.get("AZURE_STORAGE_SAS_TOKEN", "").lstrip("?")
        accounts.append(AzureAccount(name, os.environ.get("AZURE_STORAGE_ACCOUNT_KEY"), sas or None))
    if shared := shared_account():
        accounts.append(shared)
    return accounts


def _parse_connection_string(text: str, setting: str) -> AzureAccount:
    if text.strip().rstrip(";").lower() == "usedevelopmentstorage=true":
        text = _EMULATOR
    parts = {name.strip().lower(): value for name, _, value in (part.partition("=") for part in text.split(";"))}
    endpoints = tuple((service, uri) for service in _SERVICES if (uri := parts.get(f"{service}endpoint")))
    name = parts.get("accountname") or (endpoints and _account_in(endpoints[0][1]))
    if not name:
        raise ConfigError(
            f"{setting} is not an Azure Storage connection string: it has no AccountName or BlobEndpoint. "
            "Copy the whole string from the account's access keys."
        )
    return AzureAccount(
        name,
        parts.get("accountkey"),
        parts.get("sharedaccesssignature"),
        endpoints,
        parts.get("endpointsuffix", "core.windows.net"),
    )


def _account_in(endpoint: str) -> str:
    # An emulator puts the account in the path, the service in the host name.
    url = urlsplit(endpoint)
    return url.path.strip("/") or (url.hostname or "").partition(".")[0]


@cache
def _identity() -> "TokenCredential":
    with needs_extra("azure"):
        from azure.identity import DefaultAzureCredential, ManagedIdentityCredential
    if "IDENTITY_ENDPOINT" in os.environ:
        client_id = os.environ.get(f"{SHARED_STORAGE}__clientId") or os.environ.get("AZURE_CLIENT_ID")
        return ManagedIdentityCredential(client_id=client_id)
    return DefaultAzureCredential()


def _token() -> "AccessToken":
    identity = _identity()
    from azure.core.exceptions import AzureError

    try:
        token = identity.get_token(_TOKEN_SCOPE)
    except AzureError as error:
        raise ConfigError(
            "Azure Storage needs a sign-in and none worked. Run `az login`, give the app a managed "
            f"identity, or set a key, SAS or connection string. {error}"
        ) from error
    remember_secret(token.token)
    return token


def _store_token() -> dict[str, Any]:
    token = _token()
    return {"token": token.token, "expires_at": datetime.fromtimestamp(token.expires_on, UTC)}


def entity_key(text: str, bytes_kept: int) -> str:
    """Hex keeps the order and avoids the forbidden characters; the hash tells apart texts that are cut short."""
    encoded = text.encode()
    return f"{encoded[:bytes_kept].hex()}-{xxhash.xxh3_128_hexdigest(encoded)}"
