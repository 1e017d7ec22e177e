"""One record for each operator, by family. Importing this package fills `RECORDS`."""

import importlib
import pkgutil

from oarlock.conformance.records import RECORDS

__all__ = ["RECORDS"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
