"""Requests to one API server, as raw JSON."""

import re
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, Self
from urllib.parse import urlencode

import orjson
import urllib3
from kubernetes.client.rest import RESTClientObject
from urllib3 import BaseHTTPResponse

from moorage.api.base import Json
from moorage.api.errors import InvalidInput, MoorageError
from moorage.kube.credentials import Access, credentials_of

MERGE_PATCH = "application/merge-patch+json"

Query = Mapping[str, str | int]

_CONNECT_SECONDS = 5.0
_IDLE_CONNECTIONS = 32
_TOKEN_SECONDS = 30


class KubeError(MoorageError):
    """A request failed. `status` is the HTTP status, or None if no answer came.

    `reason` and `message` are those of the API server's Status. `retry_after` is in seconds.
    """

    def __init__(
        self,
        request: str,
        message: str,
        status: int | None = None,
        reason: str = "",
        retry_after: float = 0,
    ) -> None:
        # A complaint about a body may quote it, and a body may hold a pod's env.
        shown = "" if status in (400, 422) else message[:500]
        answer = f"{status or ''} {reason}".strip()
        super().__init__(": ".join(part for part in (request, answer, shown) if part))
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after

    @classmethod
    def from_status(cls, request: str, status: Json) -> Self:
        wait = (status.get("details") or {}).get("retryAfterSeconds", 0)
        return cls(
            request, status.get("message", ""), status["code"], status.get("reason", ""), wait
        )


class _Login:
    """One reading of the credentials, and the sockets opened with it."""

    def __init__(self, access: Access) -> None:
        configuration, self._impersonation = access
        configuration.connection_pool_maxsize = _IDLE_CONNECTIONS
        self.configuration = configuration
        self.pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
        self._headers = urllib3.HTTPHeaderDict(), 0.0

    def headers(self) -> urllib3.HTTPHeaderDict:
        """Asking the client for its token costs as much as a request, so it is done seldom."""
        headers, until = self._headers
        if time.monotonic() >= until:
            headers, _ = self._headers = self._read_headers(), time.monotonic() + _TOKEN_SECONDS
        return headers

    def _read_headers(self) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict({"Accept": "application/json", "User-Agent": "moorage"})
        headers.extend(self._impersonation)
        if token := (self.configuration.get_api_key_with_prefix("BearerToken") or "").strip():
            # http.client would refuse it too, but quote it.
            if not (token.isascii() and token.isprintable()):
                raise InvalidInput("the token has a character that HTTP does not allow")
            headers["Authorization"] = token
        return headers


class Connection:
    """The API server named by `KUBECONFIG[#CONTEXT]` or `in-cluster`. Threads may share it.

    A bad source raises `InvalidInput` at once. After that every failure is a `KubeError`.
    Only a 401 is retried here, once, with the credentials read afresh.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.prefix = ""
        self._credentials = credentials_of(source)
        self._login: _Login | None = None
        self._login_lock = threading.Lock()
        self._streams: set[BaseHTTPResponse] = set()

    def beneath(self, prefix: str) -> "Connection":
        """The API server that this one proxies at `prefix`. It is closed on its own."""
        proxied = copy(self)
        proxied.prefix, proxied._streams, proxied._login = prefix, set(), None
        return proxied

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Query | None = None,
        content_type: str | None = None,
        timeout: float = 30,
    ) -> Json:
        """Send one request. A PATCH is a JSON merge patch unless `content_type` says otherwise."""
        headers = {"Accept-Encoding": "gzip"}
        if body is not None:
            usual = MERGE_PATCH if method == "PATCH" else "application/json"
            headers["Content-Type"] = content_type or usual
            body = orjson.dumps(body)
        with self._exchange(method, path, query, timeout, headers, body) as response:
            return _decode(f"{method} {path}", response.data)

    def stream(self, path: str, query: Query, timeout: float) -> Generator[Json, None, None]:
        """GET one JSON object a line. Silence for `timeout` seconds is a failure."""
        with self._exchange("GET", path, query, timeout, {}, None) as response:
            self._streams.add(response)
            try:
                for line in response:
                    yield _decode(f"GET {path}", line)
            finally:
                self._streams.discard(response)

    def close(self) -> None:
        """Break off the open streams and drop idle sockets. A later request opens new ones."""
        for response in self._streams.copy():
            with suppress(OSError, RuntimeError, ValueError):  # it has just ended by itself
                response.shutdown()
        if login := self._login:
            login.pool.clear()

    @contextmanager
    def _exchange(
        self,
        method: str,
        path: str,
        query: Query | None,
        timeout: float,
        headers: dict[str, str],
        body: bytes | None,
    ) -> Iterator[BaseHTTPResponse]:
        path = self.prefix + path
        request = f"{method} {path}"
        target = f"{path}?{urlencode(query)}" if query else path
        for last_try in (False, True):
            with self._logged_in(request) as login:
                response = login.pool.urlopen(
                    method,
                    login.configuration.host + target,
                    body=body,
                    headers=login.headers() | headers,
                    timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                # Closing is a no-op once the body is read, when the socket is back in its pool.
                with response:
                    if response.status < 300:
                        yield response
                        return
                    refusal = _refusal(request, response)
                if refusal.status == 401:
                    self._forget(login)
                if refusal.status != 401 or last_try:
                    raise refusal

    @contextmanager
    def _logged_in(self, request: str) -> Iterator[_Login]:
        """The current login. Whatever goes wrong with it or its sockets becomes a `KubeError`."""
        login = None
        try:
            with self._login_lock:
                login = self._login = self._login or _Login(self._credentials.load())
            yield login
        except (InvalidInput, urllib3.exceptions.SSLError) as error:
            self._forget(login)  # a certificate or its authority may have been replaced
            raise KubeError(request, str(error)) from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            if login:
                login.pool.clear()  # the idle sockets are likely as dead as this one
            raise KubeError(request, f"no answer: {error}") from None

    def _forget(self, login: _Login | None) -> None:
        with self._login_lock:
            if self._login is login:
                self._login = None


def _decode(request: str, data: bytes) -> Json:
    with suppress(orjson.JSONDecodeError):
        if isinstance(decoded := orjson.loads(data), dict):
            return decoded
    raise KubeError(request, "the answer is not a JSON object")


def _refusal(request: str, response: BaseHTTPResponse) -> KubeError:
    status: Json = {}
    with suppress(KubeError):  # a proxy's error page
        status = _decode(request, response.data)
    error = KubeError.from_status(request, status | {"code": response.status})
    if re.fullmatch(r"[0-9]{1,6}", wait := response.headers.get("Retry-After", "")):
        error.retry_after = int(wait)
    return error
