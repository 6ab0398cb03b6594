"""Pooled `requests` sessions, for the sources whose libraries use them."""

import os
from pathlib import Path

import requests
import urllib3
from requests.adapters import HTTPAdapter

from loadonce.config.inputs import HttpOptions
from loadonce.sources.remote import proxy_refusal

_CONNECTIONS_MAX = 64


def configure_session(session: requests.Session, config: HttpOptions, url: str) -> requests.Session:
    # Read the environment once: requests would do so for each request, and let it outrank `proxy`.
    session.trust_env = False
    session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
    session.proxies = (
        dict.fromkeys(("http", "https"), config.proxy.url())
        if config.proxy
        else requests.utils.get_environ_proxies(url)
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_connections=_CONNECTIONS_MAX, pool_maxsize=_CONNECTIONS_MAX))
    session.hooks["response"].append(_refuse_unauthorised_proxy)
    return session


class BareRequests:
    """GETs with a session's proxy and certificates, at a third of its cost. For what is asked of each file."""

    def __init__(self, session: requests.Session, url: str, timeout: float) -> None:
        adapter = HTTPAdapter(pool_connections=_CONNECTIONS_MAX, pool_maxsize=_CONNECTIONS_MAX)
        proxy = requests.utils.select_proxy(url, session.proxies)
        proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        self._pools: urllib3.PoolManager = adapter.proxy_manager_for(proxy) if proxy else adapter.poolmanager
        trusted = session.verify if isinstance(session.verify, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
        self._pools.connection_pool_kw["ca_cert_dir" if Path(trusted).is_dir() else "ca_certs"] = trusted
        self._timeout, self._once = urllib3.Timeout(connect=timeout, read=timeout), urllib3.Retry.from_int(False, False)

    def get(self, url: str, headers: dict[str, str] | None = None) -> urllib3.BaseHTTPResponse:
        """The body is as the server sent it. Follows no redirect, and raises for no status."""
        return self._pools.urlopen(
            "GET",
            url,
            redirect=False,
            headers=headers or {},
            retries=self._once,
            timeout=self._timeout,
            decode_content=False,
        )

    def close(self) -> None:
        self._pools.clear()


def _refuse_unauthorised_proxy(response: requests.Response, **_: object) -> None:
    if response.status_code == 407:
        raise proxy_refusal()
