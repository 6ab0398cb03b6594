"""`in`: the places where files land, and how to sign in to each."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, SecretStr, model_validator

from loadonce.config.base import ByType, Secret, Section
from loadonce.config.charsets import exact_codec
from loadonce.config.inputs import HttpOptions, InputOptions, KeyFile, Port, Proxy, RemoteOptions
from loadonce.config.outputs import TimeZone


def _one_line(secret: SecretStr) -> SecretStr:
    if not {"\r", "\n"}.isdisjoint(secret.get_secret_value()):
        raise ValueError("it holds a line break, as when a secret is saved with `echo`; remove that")
    return secret


Password = Annotated[Secret, AfterValidator(_one_line)]


class FileSource(InputOptions):
    """A folder on this machine."""

    shows_partial_uploads = True

    type: Literal["file"]
    follow_symlinks: bool = False
    """Also look inside links to folders. A link to a file is read unless that file is taken too."""


class AzureBlobSource(HttpOptions):
    """Azure Blob Storage, with or without a hierarchical namespace."""

    type: Literal["azure_blob_storage"]
    container: str
    """The container's name."""
    account_name: str | None = None
    """The storage account; taken from the environment when left out."""
    account_key: Secret | None = None
    """The account's key. With no key, SAS or connection string, Microsoft Entra signs in."""
    sas_token: Secret | None = None
    """A shared access signature that may read and list."""
    connection_string: Secret | None = None
    """A connection string, in place of the name and key."""
    endpoint: str | None = None
    """The Blob endpoint, for an emulator or another Azure cloud."""
    max_results: Annotated[int, Field(ge=1, le=5000)] = 5000
    """Blobs in one page of a listing."""


class S3Source(HttpOptions):
    """Amazon S3, or a service with its API."""

    type: Literal["s3", "s3_v2"]
    bucket: str
    """The bucket's name."""
    region: str | None = None
    """The bucket's region; asked of S3 when left out."""
    endpoint: str | None = None
    """The host or URL of a service other than Amazon's."""
    auth_method: Literal["default", "basic", "session", "env", "profile", "instance", "assume_role", "anonymous"] = (
        "default"
    )
    """`default` takes the keys or profile given here, or else the usual AWS settings."""
    access_key_id: Secret | None = None
    """The access key's id."""
    secret_access_key: Secret | None = None
    """The access key's secret."""
    session_token: Secret | None = None
    """The token that comes with temporary keys."""
    profile_name: str | None = None
    """A profile in the AWS credentials file."""
    profile_file: str | None = None
    """The credentials file, if not `~/.aws/credentials`."""
    role_arn: str | None = None
    """A role to assume with those credentials."""
    external_id: Secret | None = None
    """The external id that the role asks for."""
    skip_glacier_objects: bool = False
    """Leave out archived objects, instead of reporting each as unavailable."""
    http_proxy: Proxy | None = None
    """Embulk's name for `proxy`."""
    maximum_retries: NonNegativeInt | None = None
    """Embulk's name for `max_connection_retry`."""

    @model_validator(mode="after")
    def _complete_credentials(self) -> Self:
        has_keys = self.access_key_id or self.secret_access_key or self.auth_method in ("basic", "session")
        if has_keys and not (self.access_key_id and self.secret_access_key):
            raise ValueError("give both access_key_id and secret_access_key")
        if self.auth_method == "session" and not self.session_token:
            raise ValueError("auth_method: session needs session_token")
        if self.auth_method == "assume_role" and not self.role_arn:
            raise ValueError("auth_method: assume_role needs role_arn")
        return self


class GcsSource(HttpOptions):
    """Google Cloud Storage."""

    type: Literal["gcs"]
    bucket: str
    """The bucket's name."""
    auth_method: Literal["default", "json_key", "compute_engine", "anonymous"] = "default"
    """`default` takes `json_keyfile`, or else Google's application default credentials."""
    json_keyfile: KeyFile | None = None
    """A service account's JSON key: a path, or `{content: ...}`."""
    endpoint: str | None = None
    """The URL of an emulator or a private endpoint."""
    service_account_email: str | None = None
    """Accepted from Embulk configs. The key names its account."""
    application_name: str | None = None
    """Accepted from Embulk configs, and not sent."""

    @model_validator(mode="after")
    def _has_key(self) -> Self:
        if self.auth_method == "json_key" and not self.json_keyfile:
            raise ValueError("auth_method: json_key needs json_keyfile")
        return self


class SshLogin(Section):
    """An account on an SSH server."""

    host: str
    """The server's host name."""
    port: Port = 22
    """The server's port."""
    user: str
    """The user name."""
    password: Password | None = None
    """The password. With neither this nor a key, the SSH agent and the keys in `~/.ssh` are tried."""
    secret_key_file: KeyFile | None = None
    """The private key: a path, or `{content: ...}`."""
    secret_key_passphrase: Secret | None = None
    """The private key's passphrase."""
    host_key: str | None = None
    """The server's public key or its `SHA256:` fingerprint, in place of `known_hosts`."""
    known_hosts: str = "~/.ssh/known_hosts"
    """The file of trusted host keys."""


class SftpSource(SshLogin, RemoteOptions):
    """An SFTP server."""

    shows_partial_uploads = True

    type: Literal["sftp"]
    user_directory_is_root: bool = True
    """Paths start at the user's own folder, even those that begin with `/`."""
    jump_host: SshLogin | None = None
    """An SSH server through which this one is reached."""
    proxy: Proxy | None = None
    """An HTTP or SOCKS proxy through which the first server is reached."""


class FtpSource(RemoteOptions):
    """An FTP or FTPS server."""

    shows_partial_uploads = True

    type: Literal["ftp"]
    host: str
    """The server's host name."""
    port: Port | None = None
    """The server's port: 21, or 990 for implicit TLS."""
    user: str = "anonymous"
    """The user name."""
    password: Password | None = None
    """The password."""
    passive_mode: bool = True
    """Open data connections from this side."""
    ascii_mode: bool = False
    """Accepted from Embulk configs. Transfers are always binary; parsers read either line end."""
    ssl: bool = False
    """Use TLS, for commands and data."""
    ssl_explicit: bool = True
    """Start TLS with `AUTH TLS`; false starts it on connecting."""
    ssl_verify: bool = True
    """Check the server's certificate."""
    ssl_verify_hostname: bool = True
    """Check that the certificate names the host."""
    ssl_trusted_ca_cert_file: str | None = None
    """A PEM file of certificates to trust, instead of the system's."""
    ssl_trusted_ca_cert_data: str | None = None
    """The same certificates, as text."""
    file_name_encoding: Annotated[str, AfterValidator(exact_codec)] = "utf-8"
    """The encoding of the server's file names, such as `cp932`."""
    server_timezone: TimeZone | None = None
    """The zone of the times that a server with no MLSD reports, such as `UTC` or `Asia/Tokyo`."""


class HdfsSource(HttpOptions):
    """HDFS, through WebHDFS or HttpFS."""

    shows_partial_uploads = True

    type: Literal["hdfs"]
    host: str
    """The name node's host name."""
    port: Port = 9870
    """The name node's HTTP port."""
    ssl: bool = False
    """Use HTTPS."""
    user: str | None = None
    """The user name, on a cluster with simple authentication."""
    delegation_token: Secret | None = None
    """A delegation token, on a secured cluster."""


SourceConfig = Annotated[
    FileSource | AzureBlobSource | S3Source | GcsSource | SftpSource | FtpSource | HdfsSource,
    ByType(),
]
