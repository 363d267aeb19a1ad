"""A frontend's lowerings lie in a package of families, which register them as they are imported."""

import importlib
import pkgutil
from functools import cache


@cache
def import_families(frontend: str) -> None:
    package = importlib.import_module(f"occ.frontends.{frontend}.ops")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
