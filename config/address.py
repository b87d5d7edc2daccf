"""Where Redis is, read from one URL for the store and the broker alike."""

from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from moorage.api.errors import InvalidInput

EVERY_ADDRESS = "*"
"""As a host to listen on: IPv4 and IPv6, whichever the machine has."""

_SOCKET_SCHEMES = ("unix", "redis+socket")
_SENTINEL_SCHEMES = ("sentinel", "sentinels")
_TLS_SCHEMES = ("rediss", "sentinels")
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs")
_OPTIONS = ("db", "master", "sentinel_username", "sentinel_password", *_TLS_OPTIONS)
_FORMS = (
    "redis://[USER:PASSWORD@]HOST:PORT/DB, rediss://..., unix:///PATH "
    "or sentinel://HOST:PORT,HOST:PORT/DB?master=NAME"
)


@dataclass(frozen=True)
class RedisAddress:
    """`str()` of it is safe to show: it has no credentials."""

    hosts: tuple[tuple[str, int], ...] = ()
    socket: str = ""
    db: int = 0
    master: str = ""
    """The name that Sentinel knows the master by. `hosts` are then the sentinels."""
    tls: dict[str, str] | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    sentinel_username: str | None = None
    sentinel_password: str | None = field(default=None, repr=False)

    @staticmethod
    def parse(url: str) -> "RedisAddress":
        try:
            return _read(urlsplit(url.strip()))
        except ValueError:
            # The cause may quote the URL, password and all.
            raise InvalidInput(
                f"the Redis URL cannot be read: write {_FORMS}, with special characters "
                f"percent-encoded and no options but {', '.join(_OPTIONS)}"
            ) from None

    def __str__(self) -> str:
        if self.socket:
            return f"unix://{self.socket}"
        hosts = ",".join(host_and_port(*host) for host in self.hosts)
        scheme = ("sentinel" if self.master else "redis") + ("" if self.tls is None else "s")
        return f"{scheme}://{hosts}/{self.db}" + (f"?master={self.master}" if self.master else "")


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _read(url: SplitResult) -> RedisAddress:
    options = dict(parse_qsl(url.query))
    on_socket, by_sentinel = url.scheme in _SOCKET_SCHEMES, url.scheme in _SENTINEL_SCHEMES
    if not (on_socket or by_sentinel or url.scheme in ("redis", "rediss")) or url.fragment:
        raise ValueError("unknown form")
    if options.keys() - _OPTIONS or by_sentinel != ("master" in options):
        raise ValueError("wrong options")
    places = [] if on_socket else url.netloc.rpartition("@")[2].split(",")
    if len(places) > 1 and not by_sentinel:
        raise ValueError("several hosts")
    tls = {"ssl_cert_reqs": "required"} | {k: options[k] for k in _TLS_OPTIONS if k in options}
    return RedisAddress(
        hosts=tuple(_host(place, 26379 if by_sentinel else 6379) for place in places),
        socket=unquote(url.path) if on_socket else "",
        db=int(options.get("db") or ("" if on_socket else url.path.strip("/")) or 0),
        master=options.get("master", ""),
        tls=tls if url.scheme in _TLS_SCHEMES else None,
        username=unquote(url.username) if url.username else None,
        password=unquote(url.password) if url.password else None,
        sentinel_username=options.get("sentinel_username"),
        sentinel_password=options.get("sentinel_password"),
    )


def _host(place: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{place}")
    if not parts.hostname:
        raise ValueError("no host")
    return parts.hostname, parts.port or default_port
