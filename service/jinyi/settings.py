"""The service's settings. Each is a flag of `jinyi serve` and a `JINYI_*` variable."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from jinyi.errors import InputError
from jinyi.text.normalize import MAX_CHARACTERS

_DATABASE_SCHEMES = ("sqlite:///", "postgresql://", "postgres://", "postgresql+psycopg://")


def default_database() -> Path:
    return user_data_path("jinyi", appauthor=False) / "faq.db"


def check_database_url(url: str) -> None:
    if not url.startswith(_DATABASE_SCHEMES):
        raise InputError("JINYI_DATABASE_URL must start with sqlite:/// or postgresql://")


class Settings(BaseSettings):
    """Serve models over HTTP. Each flag is also a variable: --max-pairs is JINYI_MAX_PAIRS."""

    model_config = SettingsConfigDict(
        env_prefix="JINYI_",
        env_ignore_empty=True,
        cli_prog_name="jinyi serve",
        cli_kebab_case=True,
        cli_implicit_flags=True,
        cli_hide_none_type=True,
        hide_input_in_errors=True,
    )

    model: Annotated[list[str], NoDecode] = Field(
        ["default"], min_length=1, description="A bundle. Repeat it, or use commas, for several"
    )
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on")
    port: int = Field(8000, ge=0, le=65535)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: int = Field(1, ge=1, description="Processes, which share the cores between them")
    api_key: SecretStr | None = Field(
        None, description="Require this Bearer key. Use the variable: others can read a flag"
    )
    local_port: bool = Field(
        False, description="Declare that only this machine reaches the port, whatever --host is"
    )
    database_url: SecretStr | None = Field(
        None,
        description="Where FAQs live: sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME. "
        "Without it, SQLite in the user's data folder",
    )
    access_log: bool = Field(True, description="Log a line for each request")
    max_body_bytes: int = Field(16 * 2**20, ge=1)
    max_pairs: int = Field(
        20_000, ge=1, description="The most pairs or entity windows in a request"
    )
    max_characters: int = Field(MAX_CHARACTERS, ge=1, description="The longest text")
    body_timeout: float = Field(30, gt=0, description="Seconds that a body may take to arrive")
    drain_seconds: int = Field(
        0, ge=0, description="After SIGTERM, serve this long while telling clients to reconnect"
    )
    chat_queue: int = Field(1024, ge=1, description="Pairs that may wait, from short requests")
    bulk_queue: int = Field(40_000, ge=1, description="Pairs that may wait, from larger requests")

    @field_validator("api_key")
    @classmethod
    def _usable_key(cls, key: SecretStr | None) -> SecretStr | None:
        # A key read from a file often ends in a line break, which no header can carry.
        if key is not None and not (key := SecretStr(key.get_secret_value().strip())):
            raise ValueError("the key is empty")
        return key

    @field_validator("model", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, value: SecretStr | None) -> SecretStr | None:
        if value:
            check_database_url(value.get_secret_value())
        return value
