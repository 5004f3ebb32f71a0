"""Which columns a table has, and how a batch's headers map to them."""

from collections.abc import Callable, Iterable
from typing import Any

from anollm_pipeline.columns.names import fold_name, match_names, renamed
from anollm_pipeline.errors import UserError
from anollm_pipeline.project import TableSettings
from anollm_pipeline.settings import Role
from anollm_pipeline.store.records import Batch, digest
from anollm_pipeline.store.shapes import OWN_NAMES
from anollm_pipeline.store.table import Table

OWN_SUFFIX = "_in_file"  # for a header such as anomaly_score, which is one of the warehouse's own names


class MissingColumns(UserError):
    """Carries the columns that the file has."""

    present: list[str]


def table_roles(table: Table) -> dict[str, Role]:
    """The roles that are decided, by the project file or else by an earlier draft."""
    settings, typing = table.settings, table.typing()
    met = met_columns(table) if typing else set()
    # A column that no file has was a slip in the settings, and goes once it is no longer listed there.
    drafted = {name: typing.role(name) for name in typing.columns if fold_name(name) in met} if typing else {}
    listed = {fold_name(name): role for name, role in settings.columns.items()}
    layers: list[dict] = [
        drafted,
        {settings.time: "time"} if settings.time and not typing else {},
        settings.columns,
        {name: "ignore" if listed.get(fold_name(name)) == "ignore" else "id" for name in settings.key},
        {settings.label: "ignore"} if settings.label else {},
    ]
    named: dict[str, tuple[str, Role]] = {}
    for layer in layers:
        for name, role in layer.items():
            spelling, _ = named.get(fold_name(name), (name, role))
            named[fold_name(name)] = name if layer is settings.columns else spelling, role
    if settings.time:
        named.setdefault(fold_name(settings.time), (settings.time, "time"))
    aliases = settings.files.aliases
    replaced = {fold_name(old) for old, new in aliases.items() if fold_name(old) != fold_name(new)}
    return {name: role for folded, (name, role) in named.items() if folded not in replaced}


def met_columns(table: Table) -> set[str]:
    """The folded names that any file has had, before and after aliases."""
    headers = {name for columns in {tuple(batch.columns) for batch in table.batches()} for name in columns}
    aliases = table.settings.files.aliases
    return {fold_name(name) for header in headers for name in (header, *spelled([header], [], aliases))}


def ignored(table: Table) -> set[str]:
    """The folded names of the columns whose cells make no new version of a row. A key or a label counts."""
    settings = table.settings
    counted = set(map(fold_name, filter(None, [*settings.key, settings.label])))
    return {fold_name(name) for name, role in table_roles(table).items() if role == "ignore"} - counted


def time_column(table: Table) -> str | None:
    """The typed column that tells a row's age: the table's `time`, or else its first time."""
    typing = table.typing()
    times = [name for name, column in typing.columns.items() if column["role"] == "time"] if typing else []
    named = match_names(filter(None, [table.settings.time]), times)
    return next(iter([*named.values(), *times]), None)


def reading_settings(settings: TableSettings) -> dict[str, Any]:
    """Those that decide which cells a file's bytes give."""
    return settings.files.model_dump(exclude={"aliases", "decimal", "date_format"}, exclude_none=True)


def typing_settings(table: Table) -> str:
    """Changes with anything for which the columns must be settled again."""
    settings, files = table.settings, table.settings.files
    reread = [batch.id for batch in table.batches() if batch.replaces and batch.source == "normal"]
    return digest(
        settings.columns,
        settings.key,
        settings.time,
        settings.label,
        files.decimal,
        files.date_format,
        reread,
        *{settings.timezone} - {"UTC"},
    )


def spelled(headers: Iterable[str], known: Iterable[str], aliases: dict[str, str]) -> list[str]:
    """The headers as the table spells them."""
    names = [f"{name}{OWN_SUFFIX}" if name.lower() in OWN_NAMES else name for name in headers]
    names = renamed(names, aliases)
    spellings = {found: name for name, found in match_names(known, names).items()}
    return [spellings.get(name, name) for name in names]


def corrected(table: Table, batch: Batch) -> list[str]:
    """A batch's columns under the aliases as they are now.

    An alias that was only deleted still holds for it, since the feed may have gone back to the old name.
    """
    own = [batch.aliased.get(name, name) for name in batch.columns]
    names = renamed(own, table.settings.files.aliases)
    taken = set(map(fold_name, names))
    return [
        stored if name == header and fold_name(stored) not in taken else name
        for stored, header, name in zip(batch.columns, own, names, strict=True)
    ]


def misaliased(table: Table) -> list[Batch]:
    """The batches that hold a column under an alias which has been corrected since."""
    aliases = table.settings.files.aliases
    return [
        batch
        for batch in table.batches()
        if batch.in_raw
        and batch.aliased
        and [*map(fold_name, corrected(table, batch))] != [*map(fold_name, renamed(batch.columns, aliases))]
    ]


def check_present(
    table: Table,
    needed: Iterable[str],
    present: list[str],
    known: Iterable[str],
    new_names: Callable[[list[str], list[str]], dict[str, str]],
) -> None:
    """`new_names` gets the missing columns and the spare ones, and pairs those that it can."""
    needed = list(needed)
    found = match_names(needed, present)
    if not (missing := [name for name in needed if name not in found]):
        return
    spare = [name for name in present if name not in set(known)]
    # A file with no header has a row's cells in its place, and those must stay out of messages.
    pairs = new_names(missing, spare) if spare and len(missing) <= len(found) else {}
    names = ", ".join(f'"{name}"' for name in missing[:10]) + ", ..." * (len(missing) > 10)
    aliases = " and ".join(
        f'"{new}" = "{old}"' for old, new in (pairs or {missing[0]: "its new name"}).items()
    )
    error = MissingColumns(
        f"It lacks the column{'s' * (len(missing) > 1)} {names}. "
        + ("Going by the cells, it was renamed. If so" if pairs else f'If "{missing[0]}" was renamed')
        + f", add the alias{'es' * (len(pairs) > 1)} {aliases} under "
        f"[tables.{table.name}.files.aliases] in {table.project.file.name}. "
        'If it is gone for good, set its role to "ignore".'
    )
    error.present = present if found else []
    raise error
