"""Find patterns in an ONNX graph, and replace them."""

import itertools
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

MICROSOFT = "com.microsoft"
"""The domain of onnxruntime's own operators."""


class NoMatchError(Exception):
    """The graph has something else here."""


class Editor:
    """Values go by their names. External tensors stay on disk until they are asked for."""

    def __init__(self, path: Path) -> None:
        self._folder, self._model = path.parent, onnx.load(path, load_external_data=False)
        self._makers: dict[str, NodeProto] = {
            name: node for node in self._model.graph.node for name in node.output
        }
        self._tensors = {tensor.name: tensor for tensor in self._model.graph.initializer}
        self._numbers = itertools.count()

    def nodes(self, operator: str) -> list[NodeProto]:
        """Those that the outputs need, in an order in which they can run."""
        return [node for node in self._needed() if node.op_type == operator]

    def maker(self, value: str, operator: str, **attributes: Any) -> NodeProto:
        """The node that makes `value`, which must be this operator with these attributes."""
        node = self._makers.get(value)
        if node is None or node.op_type != operator:
            raise NoMatchError
        found = attributes_of(node)
        if any(found.get(name) != wanted for name, wanted in attributes.items()):
            raise NoMatchError
        return node

    def source(self, value: str, through: Collection[str]) -> str:
        """Follow the first inputs back, for as long as these operators make them."""
        while (node := self._makers.get(value)) and node.op_type in through:
            value = node.input[0]
        return value

    def constant(self, value: str) -> NDArray[Any]:
        if value not in self._tensors:
            (attribute,) = attributes_of(self.maker(value, "Constant")).values()
            is_tensor = isinstance(attribute, TensorProto)
            return numpy_helper.to_array(attribute) if is_tensor else np.asarray(attribute)
        tensor = self._tensors[value]
        if not self.is_external(value):
            return numpy_helper.to_array(tensor)
        place = onnx.external_data_helper.ExternalDataInfo(tensor)
        with (self._folder / Path(place.location).name).open("rb") as file:
            file.seek(place.offset or 0)
            data = file.read(place.length)
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        return np.frombuffer(data, dtype).reshape(tensor.dims)

    def is_external(self, value: str) -> bool:
        """Whether it is one of the backbone's tensors."""
        return value in self._tensors and self._tensors[value].data_location == TensorProto.EXTERNAL

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add a node, and return its output. An array among the inputs becomes a constant."""
        names = [each if isinstance(each, str) else self._store(each) for each in inputs]
        output = f"tuned_{next(self._numbers)}"
        self._makers[output] = helper.make_node(operator, names, [output], **attributes)
        return output

    def replace(self, value: str, by: str) -> None:
        self._makers[value] = helper.make_node("Identity", [by], [value])

    def take_in_tensors(self) -> None:
        """Make the graph need no other file."""
        for name in filter(self.is_external, self._used_tensors()):
            self._tensors[name] = numpy_helper.from_array(self.constant(name), name)

    def serialised(self) -> bytes:
        """The graph, less what no output needs."""
        old = self._model.graph
        model = helper.make_model(
            helper.make_graph(self._needed(), old.name, old.input, old.output),
            opset_imports=[*self._model.opset_import, helper.make_opsetid(MICROSOFT, 1)],
            ir_version=self._model.ir_version,
        )
        model.graph.initializer.extend(self._tensors[name] for name in self._used_tensors())
        return bytes(model.SerializeToString())

    def _store(self, array: NDArray[Any]) -> str:
        name = f"tuned_{next(self._numbers)}"
        self._tensors[name] = numpy_helper.from_array(array, name)
        return name

    def _used_tensors(self) -> list[str]:
        used = {name for node in self._needed() for name in node.input}
        return [name for name in self._tensors if name in used]

    def _needed(self) -> list[NodeProto]:
        ordered: list[NodeProto] = []
        seen: set[str] = set()
        stack = [(output.name, False) for output in self._model.graph.output]
        while stack:  # a network is deeper than Python's recursion
            value, inputs_done = stack.pop()
            if inputs_done:
                ordered.append(self._makers[value])
            elif value in self._makers and value not in seen:
                node = self._makers[value]
                seen.update(node.output)
                stack += [(value, True), *((name, False) for name in reversed(node.input))]
        return ordered


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def integers(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)
