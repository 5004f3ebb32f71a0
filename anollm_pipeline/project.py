"""A project: a folder with a dagster_project.toml, whose tables are stored under its warehouse/."""

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.settings import NEED_NO_TRAINING, FindingSettings, ModelSettings, Names, Role, Settings

FILE_NAME = "dagster_project.toml"
# A table is a schema in anollm.duckdb, where these names are taken.
_TAKEN_NAMES = {"anollm", "information_schema", "main", "memory", "pg_catalog", "system", "temp"}
_LONGEST_WAIT = 20 * 86_400.0  # seconds. Servers and drivers count a limit in 32 bits of milliseconds


def _names_a_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):  # it may be the secret itself, so it is not quoted
        raise ValueError(
            'write the name of an environment variable, such as "ERP_URL", and put the URL in that.'
        )
    return name


VariableName = Annotated[str, AfterValidator(_names_a_variable)]


def is_url(place: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]*://", place))


class SourceSettings(Settings):
    """Where rows come from, in place of the landing folders. Paths are relative to the project."""

    normal: Names = ()  # folders, files or globs, on this machine or at a URL
    incoming: Names = ()
    database: str | None = None  # a DuckDB file
    url_env: VariableName | None = None
    normal_query: str | None = None
    incoming_query: str | None = None
    keys_query: str | None = None  # the key of every row that the database still has
    changed: str | None = None
    overlap_hours: PositiveFloat = 24
    full_read_days: PositiveFloat = 7
    timeout_seconds: Annotated[PositiveFloat, AfterValidator(lambda given: min(given, _LONGEST_WAIT))] = 3600
    max_deleted: float = Field(default=0.1, ge=0, le=1)  # the share of the stored rows that may go at once

    def query(self, source: str) -> str | None:
        return getattr(self, f"{source}_query")

    @field_validator("normal", "incoming")
    @classmethod
    def _hold_no_password(cls, places: tuple[str, ...]) -> tuple[str, ...]:
        if any(re.search(r"://[^/]*:[^/]*@|[?&][\w-]+=", place) for place in filter(is_url, places)):
            raise ValueError(
                "a URL here must hold no password or signature. A bucket's keys come from the environment, and "
                "a database's URL from the variable that url_env names."
            )
        return places

    @model_validator(mode="after")
    def _queries_need_a_database(self) -> Self:
        if is_url(self.database or "") or (self.database and self.url_env):
            raise ValueError(
                "database names a DuckDB file. For any other, set url_env in its place, and put the URL in "
                "that environment variable."
            )
        has_query = bool(self.normal_query or self.incoming_query)
        if bool(self.database or self.url_env) != has_query:
            raise ValueError("set database or url_env together with normal_query or incoming_query.")
        for name in "changed", "keys_query":
            if getattr(self, name) and not has_query:
                raise ValueError(f"{name} is for a table that comes from a query.")
        return self


KeyType = Literal[
    "text", "integer", "decimal", "double", "real", "binary", "uuid", "date", "timestamp", "timestamptz"
]


class PublishSettings(Settings):
    """Where scores and findings are kept in the team's own database."""

    url_env: VariableName
    schema_name: str | None = Field(default=None, alias="schema", min_length=1)
    prefix: str | None = Field(default=None, pattern=r"^[A-Za-z]\w{0,49}$")  # of the tables' names
    key_types: dict[str, KeyType] = Field(default_factory=dict)
    timeout_seconds: float = Field(default=600, gt=0, le=86_400)


class RetrainSettings(Settings):
    min_new_rows: PositiveInt = 500
    settle_minutes: NonNegativeFloat = 10
    cooldown_hours: NonNegativeFloat = 24
    attempts: PositiveInt = 3
    window_days: PositiveInt | None = None
    max_rows: PositiveInt = 200_000
    tolerance: float = Field(default=0.02, ge=0, le=1)  # the AUC that a candidate may lose to the live model
    keep_models: PositiveInt = 5


class TableSettings(FindingSettings):
    key: Names = ()
    label: str | None = None
    schedule: str = "0 2 * * *"
    timezone: str = "UTC"
    alert_rate: float = Field(default=ModelSettings().alert_rate, gt=0, lt=0.5, strict=True)
    quiet_seconds: NonNegativeFloat = 2
    fresh_hours: PositiveFloat = 48
    webhook_env: str = "ANOLLM_WEBHOOK_URL"
    all_is_well: bool = False  # send a daily line even when nothing calls for anyone
    show_values: bool = False
    scheduler: str | None = None  # the address of a Dask scheduler, whose workers then score
    depends_on: Names = ()
    columns: dict[str, Role] = Field(default_factory=dict)
    files: ReadOptions = ReadOptions()
    source: SourceSettings = SourceSettings()
    publish: PublishSettings | None = None
    model: ModelSettings = ModelSettings()
    retrain: RetrainSettings = RetrainSettings()

    @model_validator(mode="before")
    @classmethod
    def _share_with_model(cls, given: Any) -> Any:
        """Rules stay with the table, as they may read columns that the model does not."""
        model = given.get("model", {}) if isinstance(given, dict) else None
        if not isinstance(model, dict):
            return given
        if misplaced := [name for name in FindingSettings.model_fields if name in model]:
            raise ValueError(f"{misplaced[0]} belongs to the table, not to its model. Move it up.")
        shared = {
            name: given[name] for name in FindingSettings.model_fields if name in given and name != "rules"
        }
        try:
            FindingSettings.model_validate(shared)
        except ValidationError:  # a bad one is reported once, for the table
            return given
        return given | {"model": model | shared}

    @field_validator("rules")
    @classmethod
    def _rules_are_sql(cls, rules: dict[str, str]) -> dict[str, str]:
        if rules:
            from anollm_pipeline.findings.rules import check_rules  # DuckDB and Arrow, which most do without

            check_rules(rules)
        return rules

    def untrained(self) -> dict[str, Any]:
        """The settings that any live model takes up as it is."""
        return {name: getattr(self, name) for name in NEED_NO_TRAINING}

    @model_validator(mode="after")
    def _publishing_needs_a_key(self) -> Self:
        if self.publish and not self.key:
            raise ValueError("a table that is published needs a key, by which to join its scores.")
        return self

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, ValueError, OSError:
            raise ValueError(f'"{name}" is no time zone. Write a name such as "Europe/London".') from None
        return name

    @model_validator(mode="after")
    def _queries_need_a_key(self) -> Self:
        if (self.source.database or self.source.url_env) and not self.key:
            raise ValueError("a table that comes from a query needs a key, to tell which rows are new.")
        return self


class _ProjectFile(Settings):
    tables: dict[str, TableSettings] = Field(default_factory=dict)

    @field_validator("tables")
    @classmethod
    def _usable_names(cls, tables: dict[str, TableSettings]) -> dict[str, TableSettings]:
        for name in tables:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
                raise ValueError(f'"{name}" cannot name a table. Use a letter, then letters, digits and _.')
            if name.lower() in _TAKEN_NAMES | {other.lower() for other in tables if other != name}:
                raise ValueError(f'The name "{name}" is taken in the warehouse. Choose another.')
        return tables


def _valid_part(given: Any) -> dict[str, Any]:
    """Enough for a table to keep its schedule and its assets while one of its settings is wrong."""
    valid: dict[str, Any] = {}
    for name, value in given.items() if isinstance(given, dict) else ():
        with suppress(UserError):
            TableSettings.parse(valid | {name: value})
            valid[name] = value
    return valid


def _strays(text: str, tables: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """For each table that only a section such as [tables.card.model] makes: the one that was meant, and the error.

    TOML takes a slip in such a name for a new table, and the real one would go on without those settings.
    """
    sections = re.findall(r"""(?m)^\s*\[\s*tables\s*\.\s*["']?([^]."'\s]+)["']?\s*([].])""", text)
    implied = {
        name for name, end in sections if end == "." and name in tables and (name, "]") not in sections
    }
    others, found = [name for name in tables if name not in implied], {}
    for name in sorted(implied) if others else []:
        [meant] = get_close_matches(name, others, n=1, cutoff=0)
        found[name] = (
            meant,
            f'[tables.{name}.{next(iter(tables[name]))}] is for the table "{name}", and there is none.'
            f"{did_you_mean(name, others)} If it is a new table, add the line [tables.{name}].",
        )
    return found


def project_file(path: str | Path) -> Path:
    """From the file's path or its folder's."""
    path = Path(path).resolve()
    return path if path.suffix == ".toml" and not path.is_dir() else path / FILE_NAME


@dataclass(frozen=True)
class Project:
    file: Path
    tables: dict[str, TableSettings]
    # By table, a mistake in its settings. It stops that table alone, of which `tables` has the valid settings.
    mistakes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a project file, or the one in a folder. It is refused unless some table has no mistake."""
        file = project_file(path)
        if not file.is_file():
            raise UserError(
                f"There is no {file.name} in {file.parent}. Start a project with `anollm init TABLE FILE` "
                "or `anollm demo`, or name its folder with `anollm --project DIR`."
            )
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        with suppress(tomllib.TOMLDecodeError, UserError):
            project = cls._with_mistakes(file, text)
            if not project.mistakes or len(project.mistakes) < len(project.tables):
                return project
        return cls.parse(file, text)

    @classmethod
    def _with_mistakes(cls, file: Path, text: str) -> Self:
        document = tomllib.loads(text)
        if not isinstance(given := document.get("tables"), dict):
            return cls.parse(file, text)
        strays = _strays(text, given)
        mistakes = {meant: f"{file}: {mistake}" for meant, mistake in strays.values()}
        tables = {name: settings for name, settings in given.items() if name not in strays}
        for name, settings in tables.items():
            try:
                tables[name] = _ProjectFile.parse({"tables": {name: settings}}).tables[name]
            except UserError as error:
                mistakes[name], tables[name] = f"{file}: {error}", _valid_part(settings)
        return cls(file, _ProjectFile.parse(document | {"tables": tables}).tables, mistakes)

    @classmethod
    def parse(cls, file: Path, text: str) -> Self:
        try:
            document = tomllib.loads(text)
            if isinstance(given := document.get("tables"), dict):
                for _, mistake in _strays(text, given).values():
                    raise UserError(mistake)
            return cls(file, _ProjectFile.parse(document).tables)
        except (tomllib.TOMLDecodeError, UserError) as error:
            raise UserError(f"{file}: {error}") from None

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def warehouse(self) -> Path:
        return self.root / "warehouse"

    def settings(self, table: str) -> TableSettings:
        if table not in self.tables:
            hint = did_you_mean(table, self.tables) or " Add it with `anollm init TABLE FILE`."
            raise UserError(f'{self.file.name} has no table "{table}".{hint}')
        if table in self.mistakes:
            raise UserError(self.mistakes[table])
        return self.tables[table]
