"""Keep a module importable under its old path after it has moved."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any


def alias_modules(moved: Mapping[str, str]) -> None:
    """Make old module paths importable. `moved` says where each one's contents are now.

    A value is a space-separated list. `new.module` supplies all of that module's names, and
    `old_name=new.module:new_name` supplies one that was renamed.
    """
    # Insert first, because an upgraded checkout may still hold an old package's empty folder.
    sys.meta_path.insert(0, _AliasImporter(moved))


class _AliasImporter(MetaPathFinder, Loader):
    def __init__(self, moved: Mapping[str, str]) -> None:
        self._moved = moved

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in self._moved else None

    def exec_module(self, module: ModuleType) -> None:
        entries = self._moved[module.__name__].split()
        if len(entries) == 1:  # a plain move: both paths give the same module object
            sys.modules[module.__name__] = import_module(entries[0])
            return
        for entry in entries:
            old_name, _, new = entry.rpartition("=")
            if old_name:
                setattr(module, old_name, resolve_name(new))
            else:
                names = vars(import_module(new)).items()
                vars(module).update(each for each in names if not each[0].startswith("__"))

        def submodule(name: str) -> Any:
            if f"{module.__name__}.{name}" not in self._moved:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return import_module(f"{module.__name__}.{name}")

        vars(module)["__getattr__"] = submodule
