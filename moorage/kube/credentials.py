"""Where an API server is and how to log in, read through the Kubernetes client.

No error raised here quotes a kubeconfig or a plugin's output, since both hold secrets.
"""

import logging
from base64 import b64encode
from pathlib import Path
from subprocess import TimeoutExpired
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader
from urllib3 import disable_warnings
from urllib3.exceptions import InsecureRequestWarning

from moorage.api.base import Json
from moorage.api.errors import InvalidInput
from moorage.kube import exec_plugin

log = logging.getLogger(__name__)

IN_CLUSTER = "in-cluster"

# What the client raises when a field has the wrong type.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class Access(NamedTuple):
    configuration: Configuration
    impersonation: tuple[tuple[str, str], ...] = ()
    """The headers that a kubeconfig's `as` fields stand for, which the client leaves out."""


def credentials_of(source: str) -> "Kubeconfig | InCluster":
    """Check `KUBECONFIG[#CONTEXT]` or `in-cluster`, with no plugin run and nothing sent."""
    return InCluster() if source == IN_CLUSTER else Kubeconfig(source)


class InCluster:
    """The service account of the pod that this process runs in."""

    def __init__(self) -> None:
        self.load()

    def load(self) -> Access:
        configuration = Configuration()
        try:
            load_incluster_config(configuration)
        except (ConfigException, OSError) as error:
            raise InvalidInput(f"{IN_CLUSTER}: no service account is mounted: {error}") from None
        return Access(configuration)


class Kubeconfig:
    """One context of one file. The file is read again at every `load`, and never written."""

    def __init__(self, source: str) -> None:
        path, mark, self._context = source.partition("#")
        if not path or (mark and not self._context):
            raise InvalidInput(f"{source!r} is not KUBECONFIG, KUBECONFIG#CONTEXT or {IN_CLUSTER}")
        self._path = Path(path).expanduser().absolute()
        cluster, user = self._read()
        if cluster.get("insecure-skip-tls-verify"):
            # urllib3 would say so at every request.
            disable_warnings(InsecureRequestWarning)
            problem = "kubeconfig %s: the API server's certificate is not verified"
            log.warning(problem, self._path, extra={"action": "connect"})
        self._configure(
            cluster, {k: v for k, v in user.items() if k not in ("exec", "auth-provider")}
        )

    def load(self) -> Access:
        cluster, user = self._read()
        if user.get("exec"):
            user = {k: v for k, v in user.items() if k != "exec"} | self._run(user["exec"], cluster)
        return self._configure(cluster, user)

    def portable_cluster(self) -> Json:
        """Its cluster's entry, for a kubeconfig that is used away from this one's files."""
        cluster, _ = self._read()
        cluster.pop("extensions", None)
        file = cluster.pop("certificate-authority", None)
        if file and not cluster.get("certificate-authority-data"):
            authority = (self._path.parent / file).read_bytes()
            cluster["certificate-authority-data"] = b64encode(authority).decode()
        return cluster

    def _read(self) -> tuple[Json, Json]:
        try:
            config = yaml.safe_load(self._path.read_bytes())
            # Kept from now on: `kubectl config use-context` must not turn one member into another.
            self._context = self._context or config.get("current-context")
            if not self._context:
                raise ConfigException("it has no current-context; add #CONTEXT")
            context = _entry(config, "context", self._context)
            user = _entry(config, "user", context["user"]) if context.get("user") else {}
            return _entry(config, "cluster", context["cluster"]), user
        except OSError as error:
            raise self._invalid(str(error.strerror)) from None
        except ConfigException as error:
            raise self._invalid(str(error)) from None
        except (yaml.YAMLError, *_MALFORMED):
            raise self._invalid("it is not a valid kubeconfig") from None

    def _configure(self, cluster: Json, user: Json) -> Access:
        config = {
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": cluster}],
            "users": [{"name": "only", "user": user or {"token": ""}}],
        }
        configuration = Configuration()
        try:
            # With no server the client would talk to localhost.
            server = urlsplit(cluster.get("server", ""))
            if server.scheme not in ("http", "https") or not server.hostname or server.port == 0:
                raise ConfigException("the cluster's server is not an http or https URL")
            loader = KubeConfigLoader(config, "only", config_base_path=str(self._path.parent))
            loader.load_and_set(configuration)
            if cluster.get("proxy-url"):
                # It holds whatever NO_PROXY says, as for kubectl.
                configuration.proxy, configuration.no_proxy = _proxy(cluster["proxy-url"]), ""
            return Access(configuration, _impersonation(user))
        except (ConfigException, OSError) as error:
            raise self._invalid(str(error)) from None
        except Exception as error:  # a field of the wrong type, or an auth provider's own error
            raise self._invalid(
                f"its cluster or user is unusable ({type(error).__name__})"
            ) from None

    def _run(self, plugin: Json, cluster: Json) -> Json:
        try:
            return exec_plugin.run_plugin(plugin, cluster, self._path.parent)
        except TimeoutExpired:
            problem = f"gave no answer in {exec_plugin.TIMEOUT_SECONDS} s"
        except (OSError, *_MALFORMED):
            problem = "failed"
        raise self._invalid(f"its exec plugin {problem}; try kubectl with it to see why")

    def _invalid(self, problem: str) -> InvalidInput:
        return InvalidInput(f"kubeconfig {self._path}: {problem}")


def _proxy(url: str) -> str:
    """As for kubectl, it is the SOCKS proxy that looks up the server's name."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https", "socks5") or not parts.hostname or parts.port == 0:
        raise ConfigException("the cluster's proxy-url is not an http, https or socks5 URL")
    return parts._replace(scheme="socks5h").geturl() if parts.scheme == "socks5" else url


def _impersonation(user: Json) -> tuple[tuple[str, str], ...]:
    named = {"User": "as", "Uid": "as-uid"}
    values = {header: [user[field]] for header, field in named.items() if user.get(field)}
    values["Group"] = user.get("as-groups") or []
    for key, extra in (user.get("as-user-extra") or {}).items():
        values[f"Extra-{quote(key, safe='')}"] = extra
    if not all(isinstance(each, list) for each in values.values()):
        raise ConfigException("the user's as-groups and as-user-extra take lists")
    headers = tuple((f"Impersonate-{name}", v) for name, each in values.items() for v in each)
    if headers and "User" not in values:
        raise ConfigException("the user's as-uid, as-groups and as-user-extra need `as`")
    if not all(value.isprintable() for _, value in headers):
        raise ConfigException("the user's `as` fields have a character that HTTP does not allow")
    # http.client writes headers as Latin-1, and the API server reads them as UTF-8.
    return tuple((name, value.encode().decode("latin-1")) for name, value in headers)


def _entry(config: Json, section: str, name: str) -> Json:
    found = [entry for entry in config.get(f"{section}s") or [] if entry["name"] == name]
    if len(found) != 1:
        raise ConfigException(f"it has {len(found) or 'no'} {section}s named {name!r}")
    return dict(found[0].get(section) or {})
