"""Optional dependencies, which load on first use."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """The module, or an ImportError that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"this needs: pip install 'samediff[{extra}]'") from error
