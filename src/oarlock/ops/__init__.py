"""Every operator, by family. Importing this package fills `oarlock.graph.OPS`."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
