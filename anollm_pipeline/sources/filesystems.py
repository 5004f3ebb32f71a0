"""Opens a URL's fsspec file system, and turns whatever goes wrong on it into one error that holds no secret."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from anollm_pipeline.errors import UserError
from anollm_pipeline.redaction import raise_unchained, redact, silenced_logs
from anollm_pipeline.sources.protocol import StillChanging, Unreadable

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_PACKAGES = {
    **dict.fromkeys(["s3", "s3a"], '"anollm-pipeline[s3]"'),
    **dict.fromkeys(["gs", "gcs"], "gcsfs"),
    **dict.fromkeys(["az", "abfs", "abfss"], "adlfs"),
    **dict.fromkeys(["sftp", "ssh"], "paramiko"),
    "smb": "smbprotocol",
}
_LOGGING = ("fsspec", "s3fs", "botocore", "aiobotocore", "gcsfs", "adlfs")
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|FSSPEC)_\w*(KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING)")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]*:[^/@\s]*@")
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def opened(url: str) -> Iterator[tuple[AbstractFileSystem, str]]:
    """The file system, which caches no listing, and the URL's path in it. Keys come from the environment."""
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.match(name)]
    try:
        _check_driver(url)
        with silenced_logs(_LOGGING):
            files, path = _filesystem(url)
            yield files, path.rstrip("/")
    except (UserError, StillChanging, Unreadable) as error:
        raise_unchained(error)
    except Exception as error:
        if getattr(error, "errno", None) in _DISK_FAULTS:
            raise
        raise_unchained(UserError(_explain(url, error, secrets)))


def _filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    """Clients are kept for as long as the environment that they were made in."""
    import fsspec

    scheme = url.partition("://")[0]
    environment = {
        name: value for name, value in os.environ.items() if re.match("AWS|AZURE|GOOGLE|FSSPEC", name)
    }
    if environment != _ENVIRONMENTS.get(scheme):
        fsspec.config.set_conf_env(fsspec.config.conf)  # it did so on import, which may precede the .env
        fsspec.get_filesystem_class(scheme).clear_instance_cache()
        _ENVIRONMENTS[scheme] = environment
    return fsspec.url_to_fs(url, use_listings_cache=False)


_ENVIRONMENTS: dict[str, dict[str, str]] = {}


def _check_driver(url: str) -> None:
    import fsspec

    scheme = url.partition("://")[0]
    try:
        fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise UserError(f"The source {url} has a scheme that fsspec does not know. Correct it.") from None
    except ImportError as error:
        fix = f"Run: pip install {_PACKAGES[scheme]}" if scheme in _PACKAGES else f"{error}."
        raise UserError(f"The source {url} needs a driver for {scheme}. {fix}") from None


def _explain(url: str, error: Exception, secrets: list[str]) -> str:
    said = _PASSWORD_IN_URL.sub("***@", redact(str(error), secrets)).strip().partition("\n")[0].rstrip(".")
    said = re.sub(r"(://[^\s?\"]*)\?[^\s\"]*", r"\1", said) or type(error).__name__  # a query may be signed
    if isinstance(error, FileNotFoundError):
        return f"The source {url} does not exist. Check the table's source settings."
    if isinstance(error, PermissionError):
        return f"The source {url} refused access: {said}. Check the keys in the environment, and what they may do."
    if "NoCredentials" in type(error).__name__:
        return (
            f"The source {url} needs keys. Put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment, "
            "or in the project's .env file."
        )
    return f"The source {url} cannot be read: {said}. Nothing is lost, and the next run tries again."
