"""Where an API server is and how to log in, read through the Kubernetes client.

No error raised here quotes a kubeconfig or a plugin's output, since both hold secrets.
"""

import base64
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

from moorage.api.base import Json
from moorage.api.errors import InvalidInput

IN_CLUSTER = "in-cluster"

# What the client raises when a field has the wrong type.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


def credentials_of(source: str) -> "Kubeconfig | InCluster":
    """Check `KUBECONFIG[#CONTEXT]` or `in-cluster`, with no plugin run and nothing sent."""
    return InCluster() if source == IN_CLUSTER else Kubeconfig(source)


class InCluster:
    """The service account of the pod that this process runs in."""

    def __init__(self) -> None:
        self.load()

    def load(self) -> Configuration:
        configuration = Configuration()
        try:
            load_incluster_config(configuration)
        except (ConfigException, OSError) as error:
            raise InvalidInput(f"{IN_CLUSTER}: no service account is mounted: {error}") from None
        return configuration


class Kubeconfig:
    """One context of one file. The file is read again at every `load`, and never written."""

    def __init__(self, source: str) -> None:
        path, mark, self._context = source.partition("#")
        if not path or (mark and not self._context):
            raise InvalidInput(f"{source!r} is not KUBECONFIG, KUBECONFIG#CONTEXT or {IN_CLUSTER}")
        self._path = Path(path).expanduser().absolute()
        cluster, user = self._read()
        self._configure(
            cluster, {k: v for k, v in user.items() if k not in ("exec", "auth-provider")}
        )

    def load(self) -> Configuration:
        cluster, user = self._read()
        if user.get("exec"):
            user = {k: v for k, v in user.items() if k != "exec"} | self._run(user["exec"], cluster)
        return self._configure(cluster, user)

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

    def _configure(self, cluster: Json, user: Json) -> Configuration:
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
        except (ConfigException, OSError) as error:
            raise self._invalid(str(error)) from None
        except Exception as error:  # a field of the wrong type, or an auth provider's own error
            raise self._invalid(
                f"its cluster or user is unusable ({type(error).__name__})"
            ) from None
        return configuration

    def _run(self, plugin: Json, cluster: Json) -> Json:
        """A plugin's answer as a user entry.

        Left to itself the client logs a failed plugin's output, and goes on as nobody.
        """
        try:
            nodes = (
                ConfigNode("exec", plugin),
                str(self._path.parent),
                ConfigNode("cluster", cluster),
            )
            status = ExecProvider(*nodes).run()
            if "token" in status:
                return {"token": status["token"]}
            return {
                "client-certificate-data": base64.b64encode(
                    status["clientCertificateData"].encode()
                ),
                "client-key-data": base64.b64encode(status["clientKeyData"].encode()),
            }
        except (ConfigException, OSError, *_MALFORMED):
            raise self._invalid("its exec plugin failed; try kubectl with it to see why") from None

    def _invalid(self, problem: str) -> InvalidInput:
        return InvalidInput(f"kubeconfig {self._path}: {problem}")


def _entry(config: Json, section: str, name: str) -> Json:
    found = [entry for entry in config.get(f"{section}s") or [] if entry["name"] == name]
    if len(found) != 1:
        raise ConfigException(f"it has {len(found) or 'no'} {section}s named {name!r}")
    return dict(found[0].get(section) or {})
