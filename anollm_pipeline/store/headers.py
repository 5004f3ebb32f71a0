"""Which columns a table has, and how a batch's headers map to them."""

from collections.abc import Iterable
from difflib import get_close_matches

from anollm_pipeline.columns.names import fold_name, match_names
from anollm_pipeline.errors import UserError
from anollm_pipeline.project import TableSettings
from anollm_pipeline.settings import Role
from anollm_pipeline.store.records import Typing, digest
from anollm_pipeline.store.shapes import OWN_NAMES
from anollm_pipeline.store.table import Table

OWN_SUFFIX = "_in_file"  # for a header such as anomaly_score, which is one of the warehouse's own names


def roles(settings: TableSettings, typing: Typing | None) -> dict[str, Role]:
    """The roles that are decided, by the project file or else by an earlier draft."""
    layers: list[dict] = [
        {name: typing.role(name) for name in typing.columns} if typing else {},
        {settings.time: "time"} if settings.time and not typing else {},
        settings.columns,
        dict.fromkeys(filter(None, [*settings.key, settings.label]), "ignore"),
    ]
    named: dict[str, tuple[str, Role]] = {}
    for layer in layers:
        for name, role in layer.items():
            spelling, _ = named.get(fold_name(name), (name, role))
            named[fold_name(name)] = name if layer is settings.columns else spelling, role
    if settings.time:
        named.setdefault(fold_name(settings.time), (settings.time, "time"))
    aliases = settings.files.aliases
    renamed = {fold_name(old) for old, new in aliases.items() if fold_name(old) != fold_name(new)}
    return {name: role for folded, (name, role) in named.items() if folded not in renamed}


def typing_settings(settings: TableSettings) -> str:
    files = settings.files
    return digest(
        settings.columns, settings.key, settings.time, settings.label, files.decimal, files.date_format
    )


def spelled(headers: Iterable[str], known: Iterable[str], aliases: dict[str, str]) -> list[str]:
    """The headers as the table spells them."""
    names = [f"{name}{OWN_SUFFIX}" if name.lower() in OWN_NAMES else name for name in headers]
    present = set(map(fold_name, names))
    renames = {fold_name(old): new for old, new in aliases.items() if fold_name(new) not in present}
    names = [renames.get(fold_name(name), name) for name in names]
    spellings = {found: name for name, found in match_names(known, names).items()}
    return [spellings.get(name, name) for name in names]


def check_present(table: Table, needed: Iterable[str], present: list[str], known: Iterable[str]) -> None:
    needed = list(needed)
    found = match_names(needed, present)
    if not (missing := [name for name in needed if name not in found]):
        return
    column = missing[0]
    spare = [name for name in present if name not in set(known)]
    # A file with no header has a row's cells in its place, and those must stay out of messages.
    nearest = get_close_matches(column, spare, n=1, cutoff=0) if len(missing) <= len(found) else []
    header = nearest[0] if nearest else "its new name"
    names = ", ".join(f'"{name}"' for name in missing[:10]) + ", ..." * (len(missing) > 10)
    raise UserError(
        f"It lacks the column{'s' * (len(missing) > 1)} {names}. If "
        f'"{column}" was renamed, add the alias "{header}" = "{column}" under '
        f"[tables.{table.name}.files.aliases] in {table.project.file.name}. "
        'If it is gone for good, set its role to "ignore".'
    )
