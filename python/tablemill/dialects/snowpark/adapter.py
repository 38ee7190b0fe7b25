"""Loads a registered handler from its folder: `imports/`, and the class, pickled or in a file."""

import importlib.util
import os
import pickle
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from tablemill._errors import refusal

IMPORTS = "imports"
PICKLED = "handler.pickle"
IMPORT_DIRECTORY = "snowflake_import_directory"


def load(entry: dict[str, Any], store: Path) -> type:
    from tablemill._worker import modules

    # As in Snowflake, a handler sees its `imports` and no other local file, so none can change unnoticed.
    sys.path[:] = [folder for folder in sys.path if not modules.is_local(os.path.join(folder, ""))]
    folder = store / entry["folder"]
    if not folder.is_dir():
        raise refusal(f"its files in `{entry['folder']}` are gone", "register it again")
    return load_from(folder, entry["source"], entry["class"])


def load_from(folder: Path, source: str | None, name: str) -> type:
    """`name` is a class of the file `source` or, without one, the pickled class or `module.Class`."""
    imports = folder / IMPORTS
    sys.path[:0] = map(str, [imports, *sorted(imports.glob("*.zip"))])
    sys._xoptions[IMPORT_DIRECTORY] = f"{imports}{os.sep}"
    if (folder / PICKLED).exists():
        handler: type = pickle.loads((folder / PICKLED).read_bytes())
    elif source is None:
        module_name, _, name = name.rpartition(".")
        handler = getattr(importlib.import_module(module_name), name)
    else:
        loader = SourceFileLoader(f"snowpark_handler_{Path(source).stem}", str(folder / source))
        spec = importlib.util.spec_from_loader(loader.name, loader)
        assert spec is not None
        module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
        exec(loader.source_to_code(loader.get_data(loader.path), loader.path), vars(module))
        handler = getattr(module, name)
    return handler
