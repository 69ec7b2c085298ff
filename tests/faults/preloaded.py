"""What the fork server imports once, so that each process starts in milliseconds."""

import gc
import pkgutil
from importlib import import_module

import nbfileops.stores

for module in pkgutil.walk_packages(nbfileops.stores.__path__, "nbfileops.stores."):
    import_module(module.name)
import_module("tests.faults.shares")
nbfileops.move  # noqa: B018  It is loaded on first use.
gc.freeze()
