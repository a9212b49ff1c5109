"""Edit an ONNX graph: match patterns, replace nodes and extract subgraphs."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper, parser

MICROSOFT = "com.microsoft"
"""The domain of onnxruntime's own operators."""


class NoMatchError(Exception):
    """The graph does not have the expected pattern here."""


class GraphEditor:
    """A serialised graph, open for editing. Values are identified by their names.

    `weights` is the graph's external data file. Its tensors are read lazily.
    """

    def __init__(self, graph: bytes, weights: Path | None = None) -> None:
        self._model = onnx.load_from_string(graph)
        self._weights = weights
        self._producers: dict[str, NodeProto] = {
            name: node for node in self._model.graph.node for name in node.output
        }
        self._tensors = {tensor.name: tensor for tensor in self._model.graph.initializer}
        self._numbers = itertools.count()

    def nodes(self, operator: str) -> list[NodeProto]:
        """Return the nodes of this type that the outputs depend on, in topological order."""
        return [node for node in self._live_nodes() if node.op_type == operator]

    def producer(self, value: str, operator: str, **attributes: Any) -> NodeProto:
        """Return the node that outputs `value`.

        Raise NoMatchError unless it has this type and these attributes.
        """
        node = self._producers.get(value)
        if node is None or node.op_type != operator:
            raise NoMatchError
        found = attributes_of(node)
        if any(found.get(name) != wanted for name, wanted in attributes.items()):
            raise NoMatchError
        return node

    def source(self, value: str, through: Collection[str]) -> str:
        """Follow first inputs upstream through nodes of these types; return the value reached."""
        while (node := self._producers.get(value)) and node.op_type in through:
            value = node.input[0]
        return value

    def constant(self, value: str) -> NDArray[Any]:
        """Return an initializer's or a Constant node's array, in its stored shape and dtype."""
        if value not in self._tensors:
            (attribute,) = attributes_of(self.producer(value, "Constant")).values()
            is_tensor = isinstance(attribute, TensorProto)
            return numpy_helper.to_array(attribute) if is_tensor else np.asarray(attribute)
        tensor = self._tensors[value]
        if not self.is_external(value):
            return numpy_helper.to_array(tensor)
        if self._weights is None:
            raise ValueError(f"The tensor {value} is external, but no weights file was given")
        info = onnx.external_data_helper.ExternalDataInfo(tensor)
        with self._weights.open("rb") as file:
            file.seek(info.offset or 0)
            data = file.read(info.length)
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        return np.frombuffer(data, dtype).reshape(tensor.dims)

    def is_external(self, value: str) -> bool:
        """Return whether `value` is a tensor in the weights file."""
        return value in self._tensors and self._tensors[value].data_location == TensorProto.EXTERNAL

    def external_files(self) -> set[str]:
        """Return the names under which the graph refers to the weights file."""
        names = filter(self.is_external, self._live_tensors(self._live_nodes()))
        info = onnx.external_data_helper.ExternalDataInfo
        return {info(self._tensors[name]).location for name in names}

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add a node, and return its output's name. An array input becomes an initializer."""
        return self.add_with_outputs(1, operator, *inputs, **attributes)[0]

    def add_with_outputs(
        self, count: int, operator: str, *inputs: str | NDArray[Any], **attributes: Any
    ) -> list[str]:
        """As `add`, for a node with `count` outputs."""
        names = [each if isinstance(each, str) else self._add_tensor(each) for each in inputs]
        outputs = [f"tuned_{next(self._numbers)}" for _ in range(count)]
        node = helper.make_node(operator, names, outputs, **attributes)
        self._producers.update(dict.fromkeys(outputs, node))
        return outputs

    def add_copy(self, node: NodeProto, first_input: str | None = None) -> str:
        """Add a copy of a node with one output, perhaps on another first input."""
        inputs = first_input or node.input[0], *node.input[1:]
        return self.add(node.op_type, *inputs, domain=node.domain, **attributes_of(node))

    def add_text(self, text: str, *inputs: str) -> list[str]:
        """Add a graph in ONNX's text syntax, on these inputs. Return its outputs' names."""
        part = parser.parse_graph(text)
        names = {each.name: value for each, value in zip(part.input, inputs, strict=True)}
        for tensor in part.initializer:
            names[tensor.name] = self._add_tensor(numpy_helper.to_array(tensor))
        for node in part.node:
            values = [names[each] for each in node.input]
            count = len(node.output)
            outputs = self.add_with_outputs(count, node.op_type, *values, **attributes_of(node))
            names.update(zip(node.output, outputs, strict=True))
        return [names[each.name] for each in part.output]

    def add_scalar_input(self, name: str) -> str:
        """Give the graph one more input, a float32 scalar, and return its name."""
        self._model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, []))
        return name

    def replace(self, value: str, by: str) -> None:
        """Make every consumer of `value` read `by` instead."""
        self._producers[value] = helper.make_node("Identity", [by], [value])

    def inline_tensors(self) -> None:
        """Copy the external tensors into the graph, so that it needs no other file."""
        for name in filter(self.is_external, self._live_tensors(self._live_nodes())):
            self._tensors[name] = numpy_helper.from_array(self.constant(name), name)

    def serialised(self) -> bytes:
        """Return the edited graph, without the nodes and tensors that no output needs."""
        old = self._model.graph
        nodes = self._live_nodes()
        model = self._new_model(helper.make_graph(nodes, old.name, old.input, old.output))
        domains = {each.domain for each in model.opset_import}
        if MICROSOFT not in domains and any(node.domain == MICROSOFT for node in nodes):
            model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
        model.graph.initializer.extend(self._tensors[name] for name in self._live_tensors(nodes))
        return bytes(model.SerializeToString())

    def extract(
        self, inputs: Mapping[str, ValueInfoProto], outputs: Mapping[str, ValueInfoProto]
    ) -> bytes:
        """Return the serialised subgraph between these values, with the given names and types.

        Other values are renamed in topological order, so equal computations give equal bytes.
        """
        nodes = self._live_nodes(outputs, inputs)
        tensors = sorted(self._live_tensors(nodes))
        names = {name: name for name in ("", *tensors)}
        names |= {old: new.name for old, new in (*inputs.items(), *outputs.items())}
        graph = helper.make_graph([], "graph", list(inputs.values()), list(outputs.values()))
        for node in nodes:
            graph.node.add(
                op_type=node.op_type,
                domain=node.domain,
                attribute=node.attribute,
                input=[names[each] for each in node.input],
                output=[names.setdefault(each, f"v{len(names)}") for each in node.output],
            )
        graph.initializer.extend(self._tensors[name] for name in tensors)
        return bytes(self._new_model(graph).SerializeToString())

    def _new_model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        old = self._model
        return helper.make_model(graph, opset_imports=old.opset_import, ir_version=old.ir_version)

    def _add_tensor(self, array: NDArray[Any]) -> str:
        name = f"tuned_{next(self._numbers)}"
        self._tensors[name] = numpy_helper.from_array(array, name)
        return name

    def _live_tensors(self, nodes: Iterable[NodeProto]) -> list[str]:
        used = {name for node in nodes for name in node.input}
        return [name for name in self._tensors if name in used]

    def _live_nodes(
        self, outputs: Collection[str] = (), inputs: Collection[str] = ()
    ) -> list[NodeProto]:
        """Topologically sort the nodes from `inputs` to `outputs`, by default the graph's."""
        ordered: list[NodeProto] = []
        seen = set(inputs)
        outputs = outputs or [each.name for each in self._model.graph.output]
        stack = [(name, False) for name in outputs]
        while stack:  # iterative, since a network is deeper than Python's recursion limit
            value, inputs_done = stack.pop()
            if inputs_done:
                ordered.append(self._producers[value])
            elif value in self._producers and value not in seen:
                node = self._producers[value]
                seen.update(node.output)
                stack.append((value, True))
                stack += [(name, False) for name in reversed(node.input)]
        return ordered


def is_whole_graph(data: bytes) -> bool:
    """Return whether `data` is a serialised ONNX model that is not truncated."""
    try:
        model = onnx.load_from_string(data)
    except DecodeError:
        return False
    return bool(model.graph.output and model.opset_import)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    """Return a node's attributes by name."""
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def integers(*values: int) -> NDArray[np.int64]:
    """Return a 1-D int64 array, the type that ONNX requires for axes and shapes."""
    return np.array(values, np.int64)


def feature_map(name: str, channels: int | None = None) -> ValueInfoProto:
    """Declare a float32 input or output of shape (batch, channels, height, width)."""
    shape = ["batch", channels, f"{name}_height", f"{name}_width"]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
