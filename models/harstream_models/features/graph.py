"""Symbolic tensors: arithmetic on them builds an ONNX graph, so features are written once and need no torch.

ndonnx does the same for the whole array API. On a test graph it took seconds to build where this takes milliseconds,
needed 55 MB more, and emitted nearly four times the nodes, which made a window two thirds slower.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from harstream_models.model import INPUT, OUTPUT, Floats, Indices

OPSET, IR_VERSION = 18, 8
COUNT = "count"  # The graph's one free dimension: the number of windows.
SHORT_ROW = 32

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    inputs: "list[Tensor | NDArray[Any]]"
    attributes: dict[str, Any]
    outputs: int = 1


def _elementwise(operator: str, *, reflected: bool = False) -> "Callable[[Tensor, Operand], Tensor]":
    def method(self: "Tensor", other: "Operand") -> "Tensor":
        other = _real(other)
        shape = np.broadcast_shapes(self.shape, other.shape)
        # The runtime broadcasts one row of the last axis at a time, so a constant for short rows is written out.
        if isinstance(other, np.ndarray) and shape[-1] <= (SHORT_ROW if other.ndim else 1) and operator != "Pow":
            other = np.broadcast_to(other, shape)
        return apply(operator, *((other, self) if reflected else (self, other)), shape=shape)

    return method


def _unary(operator: str) -> "Callable[[Tensor], Tensor]":
    return lambda self: apply(operator, self, shape=self.shape)


def _reduction(operator: str) -> "Callable[[Tensor, int], Tensor]":
    def method(self: "Tensor", axis: int) -> "Tensor":
        return apply(operator, self, _integers(axis), shape=_resized(self.shape, axis, 1))

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """Float32 values with numpy's broadcasting. The first axis counts windows, and is 1 in `shape`.

    Numbers and numpy arrays become constants. A reduction keeps its axis, with a length of 1.
    """

    shape: Shape
    node: Node | None = None  # None for the graph's input.
    output: int = 0  # Which of the node's outputs this is.

    __array_ufunc__ = None  # Makes numpy leave `array @ tensor` to the tensor.
    __add__, __radd__ = _elementwise("Add"), _elementwise("Add", reflected=True)
    __sub__, __rsub__ = _elementwise("Sub"), _elementwise("Sub", reflected=True)
    __mul__, __rmul__ = _elementwise("Mul"), _elementwise("Mul", reflected=True)
    __truediv__, __rtruediv__ = _elementwise("Div"), _elementwise("Div", reflected=True)
    __pow__ = _elementwise("Pow")
    abs, exp, log, sqrt, tanh = _unary("Abs"), _unary("Exp"), _unary("Log"), _unary("Sqrt"), _unary("Tanh")
    sum, mean = _reduction("ReduceSum"), _reduction("ReduceMean")
    max, min = _reduction("ReduceMax"), _reduction("ReduceMin")

    def __matmul__(self, other: "Operand") -> "Tensor":
        return _product(self, _real(other))

    def __rmatmul__(self, other: "Operand") -> "Tensor":
        return _product(_real(other), self)

    def __getitem__(self, slices: tuple[slice, ...]) -> "Tensor":
        """Slices only. `take` picks by index."""
        result = self
        for axis, part in enumerate(slices):
            if (kept := range(self.shape[axis])[part]) != range(self.shape[axis]):
                bounds = map(_integers, (kept.start, kept.stop, axis, kept.step))
                result = apply("Slice", result, *bounds, shape=_resized(result.shape, axis, len(kept)))
        return result

    def take(self, indices: Sequence[int] | Indices, axis: int) -> "Tensor":
        if list(indices) == list(range(indices[0], indices[-1] + 1)):  # A slice is quicker.
            return self[(slice(None),) * axis + (slice(indices[0], indices[-1] + 1),)]
        return apply("Gather", self, _integers(*indices), shape=_resized(self.shape, axis, len(indices)), axis=axis)

    def split(self, sizes: Sequence[int], axis: int) -> "list[Tensor]":
        node = Node("Split", [self, _integers(*sizes)], {"axis": axis}, len(sizes))
        return [Tensor(_resized(self.shape, axis, size), node, output) for output, size in enumerate(sizes)]

    def reshape(self, *sizes: int) -> "Tensor":
        """`sizes` is the shape of one window's values, and may hold one -1."""
        shape = np.broadcast_to(0, self.shape).reshape(1, *sizes).shape
        return self if shape == self.shape else apply("Reshape", self, _integers(-1, *shape[1:]), shape=shape)

    def delayed(self, steps: int) -> "Tensor":
        """Moved along the last axis, with zeros in front."""
        return apply("Pad", self, _integers(steps, -steps), 0, _integers(-1), shape=self.shape)

    def square(self) -> "Tensor":
        return self * self

    def softmax(self, axis: int) -> "Tensor":
        return apply("Softmax", self, shape=self.shape, axis=axis)

    @property
    def T(self) -> "Tensor":
        """With the last two axes swapped."""
        *others, rows, columns = range(len(self.shape))
        order = [*others, columns, rows]
        return apply("Transpose", self, shape=tuple(self.shape[axis] for axis in order), perm=order)


Operand = Tensor | ArrayLike


def apply(operator: str, *inputs: Operand, shape: Shape, **attributes: Any) -> Tensor:
    """Any ONNX operator that has one output, whose shape is `shape`. Arrays of int64 stay so, for axes and indices."""
    return Tensor(shape, Node(operator, [_operand(one) for one in inputs], attributes))


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    shape = _resized(tensors[0].shape, axis, sum(tensor.shape[axis] for tensor in tensors))
    return tensors[0] if len(tensors) == 1 else apply("Concat", *tensors, shape=shape, axis=axis)


def flattened(*tensors: Tensor) -> Tensor:
    """All of the tensors' values, as one row for each window."""
    return concat([tensor.reshape(-1) for tensor in tensors], 1)


def serialised(windows: Tensor, features: Tensor) -> bytes:
    """The graph from `windows` to `features`. It leaves out whatever `features` does not depend on."""
    nodes, constants, names = list[onnx.NodeProto](), dict[object, onnx.TensorProto](), dict[Node, list[str]]()

    def name_of(value: Tensor | NDArray[Any]) -> str:
        if not isinstance(value, Tensor):
            key = value.dtype, value.shape, value.tobytes()
            return constants.setdefault(key, numpy_helper.from_array(value, f"constant:{len(constants)}")).name
        if (node := value.node) is None:
            return INPUT
        if node not in names:
            inputs = [name_of(one) for one in node.inputs]
            names[node] = [f"{len(nodes)}:{output}" for output in range(node.outputs)]
            nodes.append(helper.make_node(node.operator, inputs, names[node], **node.attributes))
        return names[node][value.output]

    nodes.append(helper.make_node("Identity", [name_of(features)], [OUTPUT]))
    ends = [declared(INPUT, windows.shape)], [declared(OUTPUT, features.shape)]
    graph = helper.make_graph(nodes, "features", *ends, list(constants.values()))
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
    return bytes(model.SerializeToString())


def declared(name: str, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [COUNT, *shape[1:]])


def _product(left: Tensor | Floats, right: Tensor | Floats) -> Tensor:
    (*first, rows, inner), (*second, other, columns) = left.shape, right.shape
    if inner != other:
        raise ValueError(f"cannot multiply matrices of the shapes {left.shape} and {right.shape}")
    return apply("MatMul", left, right, shape=(*np.broadcast_shapes(first, second), rows, columns))


def _operand(value: Operand) -> Tensor | NDArray[Any]:
    return value if isinstance(value, np.ndarray) and value.dtype == np.int64 else _real(value)


def _real(value: Operand) -> Tensor | Floats:
    return value if isinstance(value, Tensor) else np.asarray(value, np.float32)


def _integers(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    resized = list(shape)
    resized[axis] = size
    return tuple(resized)
