"""Another way to a folder whose name a library would misread."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def avoiding(characters: str, path: Path) -> Path:
    """The path itself or, if a folder on it has any of these characters, the same place through a link."""
    if not any(character in str(path) for character in characters):
        return path
    odd = next(folder for folder in (path, *path.parents) if set(characters) & set(folder.name))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    link = cache / "anollm_pipeline" / "links" / hashlib.sha256(bytes(odd)).hexdigest()[:16]
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(odd)
    return link / path.relative_to(odd)
