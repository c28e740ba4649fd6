import errno
import importlib
from types import ModuleType

_NO_MEMORY = 1  # KT_NOMEM


class Error(Exception):
    """A failure in libkerntap. The message has the file, the place, the cause and what to try."""


class MissingFileError(Error, FileNotFoundError):
    """Either kind of `except` catches it."""


class CaptureWarning(UserWarning):
    """A file was cut or damaged, or a part of it was left out."""


def from_c(status: int, native: int, what: bytes, hint: bytes) -> Exception:
    message = (what + b"; " + hint if hint else what).decode(errors="replace")
    if status == _NO_MEMORY:
        return MemoryError(message)
    return MissingFileError(message) if native == errno.ENOENT else Error(message)


def require(module: str, requirement: str | None = None) -> ModuleType:
    """Imports an optional package, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"this needs {module}: pip install {requirement or module}"
        raise ImportError(message, name=module) from error
