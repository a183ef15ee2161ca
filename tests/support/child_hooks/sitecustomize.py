"""Applies the overrides of `tests.support.child_constants` in a child process, as each module is imported."""

import json
import os
import sys
from functools import reduce
from importlib.machinery import SourceFileLoader

_OVERRIDES = json.loads(os.environ.get("ANPR_TEST_CONSTANTS", "{}"))
_execute_module = SourceFileLoader.exec_module


def _execute_and_override(loader, module):
    _execute_module(loader, module)
    for path, value in _OVERRIDES.get(module.__name__, {}).items():
        *parents, name = path.split(".")
        owner = reduce(getattr, parents, module)
        if not hasattr(owner, name):
            sys.exit(f"{module.__name__} has no attribute {path} to override.")
        setattr(owner, name, value)


SourceFileLoader.exec_module = _execute_and_override
