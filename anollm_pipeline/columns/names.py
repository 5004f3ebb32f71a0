"""Column names: which of them mean the same column, and the words that they are made of."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_WORD_BREAK = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@lru_cache(maxsize=10_000)
def fold_name(name: str) -> str:
    """A name as headers are compared: case, spacing and the way that accents are encoded do not count."""
    decomposed = unicodedata.normalize("NFD", name.translate(_INVISIBLE))
    return " ".join(unicodedata.normalize("NFC", decomposed.casefold()).split())


def match_names(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """Each wanted name that is present, with its spelling there. An exact spelling is preferred."""
    wanted, present = list(wanted), list(present)
    exact = set(wanted) & set(present)
    if len(exact) == len(wanted):
        return {name: name for name in wanted}
    others = {fold_name(name): name for name in reversed(present) if name not in exact}
    found = {name: name if name in exact else others.get(fold_name(name)) for name in wanted}
    return {name: spelling for name, spelling in found.items() if spelling is not None}


def renamed(headers: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    """The headers under their aliases. One keeps its name if another has taken the alias's."""
    names, targets = list(headers), {fold_name(header): name for header, name in aliases.items()}
    folded = list(map(fold_name, names))
    for position, header in enumerate(folded):
        if header in targets and fold_name(targets[header]) not in set(folded) - {header}:
            names[position], folded[position] = targets[header], fold_name(targets[header])
    return names


def letters(position: int) -> str:
    """The name of an unnamed column, as in a spreadsheet: A for 0, Z for 25, AA for 26."""
    before, last = divmod(position, 26)
    return (letters(before - 1) if before else "") + chr(ord("A") + last)


def words(name: str) -> list[str]:
    """A name's words in lower case and without accents: `PULocationID` gives pu, location and id."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return [word.lower() for word in _WORD_BREAK.split(re.sub(r"#|\b[Nn]°", " no ", plain)) if word]
