"""Every name, flag, route and variable of the last release, as `record.py` listed them."""

import importlib
import inspect
import json
import lzma
import subprocess
import sys
from pathlib import Path

import typer
from camn_service.app import create_app

from camn_service.cli import app
from camn_service.settings import Settings

RELEASED = json.loads(lzma.decompress((Path(__file__).parent / "interface.json.xz").read_bytes()))
UNDOCUMENTED_AND_CHANGED = {
    "camn.batch.outputs:standing",
    "camn.batch.outputs:write_marked",
    "camn_service.routes.segment:get_preview",
    "camn_service.routes.segment:delete_result",
}


def fault_in(name, parameters):
    module, path = name.split(":")
    try:
        value = importlib.import_module(module)
        for part in path.split("."):
            value = getattr(value, part)
    except (ImportError, AttributeError) as error:
        return str(error)
    if parameters:
        now = inspect.signature(value).parameters
        positional = [name for name, each in now.items() if each.kind < each.KEYWORD_ONLY]
        reordered = any(old != new for old, new in zip(parameters, positional, strict=False))
        if reordered or not set(parameters) <= now.keys():
            return f"took {parameters}, and takes {list(now)}"
    return None


def test_every_python_name_imports_and_takes_its_parameters():
    names = RELEASED["python"].keys() - UNDOCUMENTED_AND_CHANGED
    faults = {name: fault_in(name, RELEASED["python"][name]) for name in names}
    assert len(faults) > 700
    assert [f"{name}: {fault}" for name, fault in faults.items() if fault] == []


def test_old_paths_work_as_a_program_s_first_import_and_as_attributes():
    script = """
from camn_service.app import create_app
import camn
from camn.runtime.segmenter import Segmenter
assert Segmenter is camn.Segmenter
assert camn.runtime.store.ModelStore and camn.hub.HubFile
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


NOW_CHOSEN_FROM_THE_DATA = {("camn train", "--size")}


def test_every_command_has_its_flags_and_their_defaults():
    for path, flags in RELEASED["commands"].items():
        command = typer.main.get_command(app)
        for word in path.split()[1:]:
            command = command.commands[word]
        now = {" ".join(each.opts): each.default for each in command.params}
        for flag, default in flags.items():  # the help may now show a default that it left out
            expected = None if (path, flag) in NOW_CHOSEN_FROM_THE_DATA else default
            assert now[flag] == expected or default is None, (path, flag)


def test_every_variable_is_still_a_setting():
    assert set(RELEASED["settings"]) <= Settings.model_fields.keys()


def facts(schema, path=()):
    """Each leaf of an OpenAPI schema with its path, without prose, order or nullability."""
    if isinstance(schema, dict):
        for key, value in schema.items():
            if key == "anyOf":
                for each in value:
                    yield from facts(each, path) if each != {"type": "null"} else ()
            elif key not in ("description", "summary", "title", "examples", "version"):
                yield from facts(value, (*path, key))
    elif isinstance(schema, list):
        for each in schema:
            yield from facts(each, (*path, each.get("name") if isinstance(each, dict) else None))
    else:
        yield path, schema


def test_every_route_has_its_options_fields_and_statuses():
    assert set(facts(RELEASED["openapi"])) - set(facts(create_app(Settings()).openapi())) == set()
