"""Every setting. Each is read from the variable `MOORAGE_<NAME>`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from moorage.api.binding import DEFAULT_SCHEDULER
from moorage.api.errors import InvalidInput
from moorage.api.kinds.table import add_kinds
from moorage.config.address import RedisAddress


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [word.strip() for word in value.split(",") if word.strip()]


Words = Annotated[frozenset[str], NoDecode, BeforeValidator(_split)]
Seconds = Annotated[float, Field(gt=0, le=86_400 * 365)]
Size = Annotated[int, Field(gt=0)]
Port = Annotated[int, Field(gt=0, le=65_535)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MOORAGE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    redis_url: SecretStr | None = None
    prefix: str = Field(default="moorage", pattern=r"^[A-Za-z0-9_-]{1,64}$")
    state_dir: Path = Field(default_factory=lambda: Path.home() / ".local/state/moorage")

    scheduler_names: Words = frozenset({DEFAULT_SCHEDULER, "moorage"})
    strict: bool = False
    partial: bool = False
    empty_workload_propagation: bool = False
    disabled_plugins: Words = frozenset()
    kinds: Path | None = None
    fair_share: bool = False
    moves_per_minute: Size | None = None

    wave_size: Size = Field(default=1000, le=2000)
    deadline_seconds: Seconds = 5
    lease_seconds: Seconds = 5
    hold_seconds: Seconds = 300
    reserve_seconds: Seconds = 300
    stale_seconds: Seconds = 60
    stranded_seconds: Seconds | None = None

    max_backlog: Size = 200_000
    max_results: Size = 100_000
    max_dead_letters: Size = 100_000

    kube_api_qps: float = Field(default=500, gt=0, le=1_000_000)

    task_events: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"
    monitor_host: str = "127.0.0.1"
    monitor_port: Port | None = None
    flower_host: str = "127.0.0.1"
    flower_port: Port = 5555
    flower_login: SecretStr | None = None

    @property
    def private_socket(self) -> Path:
        """Where the private Redis of `moorage up` listens."""
        return self.state_dir.expanduser().absolute() / "redis.sock"

    @property
    def redis(self) -> RedisAddress:
        if self.redis_url is None:
            return RedisAddress(socket=str(self.private_socket))
        return RedisAddress.parse(self.redis_url.get_secret_value())


def load_settings(redis_url: str | None = None, **overrides: Any) -> Settings:
    """The environment's settings, under the given ones. `None` leaves a setting as it is."""
    given = {"redis_url": redis_url, **overrides}
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problems = (f"MOORAGE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise InvalidInput("; ".join(problems)) from None
    add_kinds(settings.kinds)
    return settings
