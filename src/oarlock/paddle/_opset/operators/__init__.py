"""The operators of model files, by family. Importing this package declares them all."""

import importlib
import pkgutil

from oarlock.paddle._opset import schema

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
schema.declare_legacy()
