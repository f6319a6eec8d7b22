"""The compiled bindings. The modules beside this one give them their types."""

from typing import Any

def __getattr__(name: str) -> Any: ...
