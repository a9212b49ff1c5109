"""Zips in memory, as dictionaries of their members."""

import io
import json
import zipfile

import camn
from camn.system.fingerprints import sha256_of


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def model_file(name, home):
    camn.save_model(name, buffer := io.BytesIO(), home=home)
    return buffer.getvalue()


def with_manifest(members, **changes):
    manifest = json.loads(members["manifest.json"]) | changes
    return members | {"manifest.json": json.dumps(manifest)}


def with_graph(members, name, graph):
    """Replace a graph, and its hash in the manifest."""
    graphs = json.loads(members["manifest.json"])["graphs"] | {name: sha256_of(graph)}
    return with_manifest(members, graphs=graphs) | {f"{name}.onnx": graph}
