"""What an imported ONNX graph may hold.

The rules make a graph's cost depend on the size of its input and never on the values. A trial at each size then
shows all that it will ever do.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from harstream import limits
from harstream_models.model import INPUT

ALL = 1 << 31
# The operators that the sensor's values may reach, by how many of their first inputs may carry them. The inputs after
# those decide a shape or an amount of work. Any other standard operator may work on constants and shapes.
_OPERATORS = {
    1: """Reshape Expand Tile Slice Split Squeeze Unsqueeze Pad Resize Trilu TopK CumSum DFT STFT ReduceL1 ReduceL2
        ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare""",
    ALL: """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast CastLike Ceil
        Celu Clip Concat Conv ConvTranspose Cos Cosh Det Div Einsum Elu Equal Erf Exp Flatten Floor Gather
        GatherElements Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual
        GroupNormalization HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN LayerNormalization
        LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization LpPool MatMul Max MaxPool Mean
        MeanVarianceNormalization Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh
        Softmax Softplus Softsign Sqrt Sub Sum Tan Tanh Transpose Where Xor""",
}
DATA_INPUTS = {name.encode(): count for count, names in _OPERATORS.items() for name in names.split()}
# Of these, only input 4, the sequences' lengths, decides the work.
RECURRENT = (b"RNN", b"GRU", b"LSTM")
MEASURING = (b"Shape", b"Size")
RANDOM = (b"Random", b"Bernoulli", b"Multinomial", b"Dropout")

# The part of onnx.proto that the rules read, which spares a serving box the onnx package: name, number and type.
_SCHEMA = {
    "Model": ("graph 7 Graph", "functions 25 bytes*"),
    "Graph": ("nodes 1 Node*", "tensors 5 Tensor*", "outputs 12 Value*", "sparse 15 bytes*"),
    "Node": ("inputs 1 bytes*", "outputs 2 bytes*", "operator 4 bytes", "attributes 5 Attribute*", "domain 7 bytes"),
    "Attribute": (
        *("tensor 5 Tensor*", "tensors 10 Tensor*"),
        *("graph 6 bytes*", "graphs 11 bytes*", "sparse 22 bytes*", "sparses 23 bytes*"),
    ),
    "Tensor": ("external 13 bytes*",),
    "Value": ("name 1 bytes",),
}


def check(graph: bytes) -> tuple[bytes, dict[str, str]]:
    """Raises `ValueError` on a graph that breaks a rule.

    Only the runtime knows the types, and it tells those of outputs. So this returns the graph with all that follows
    from the sensor's values as further outputs, and the operator that makes each.
    """
    if len(graph) > limits.GRAPH_BYTES:
        raise ValueError(f"its graph is larger than {limits.GRAPH_BYTES >> 20} MB")
    if graph[4:8] == b"ORTM":  # The runtime would read it as its own format, and not as what is checked here.
        raise ValueError("its graph is not ONNX")
    try:
        model = _model_class().FromString(graph)
    except DecodeError:
        raise ValueError("its graph is not ONNX") from None
    _check_parts(model)
    made_by = _follow_data(model.graph)
    for name in made_by.keys() - {output.name for output in model.graph.outputs}:
        model.graph.outputs.add(name=name)
    return model.SerializeToString(), {name.decode(): operator.decode() for name, operator in made_by.items()}


def _check_parts(model: Any) -> None:
    nodes = model.graph.nodes
    if len(nodes) > limits.GRAPH_NODES:
        raise ValueError(f"its graph has more than {limits.GRAPH_NODES} nodes")
    if model.functions or any(node.domain not in (b"", b"ai.onnx") for node in nodes):
        raise ValueError("its graph uses custom operators")
    attributes = [attribute for node in nodes for attribute in node.attributes]
    if model.graph.sparse or any(a.graph or a.graphs or a.sparse or a.sparses for a in attributes):
        raise ValueError("its graph has loops, branches or sparse tensors")
    tensors = [*model.graph.tensors, *(tensor for a in attributes for tensor in (*a.tensor, *a.tensors))]
    if any(tensor.external for tensor in tensors):
        raise ValueError("its graph refers to external data")
    if any(node.operator.startswith(RANDOM) for node in nodes):
        raise ValueError("its graph draws random numbers")


def _follow_data(graph: Any) -> dict[bytes, bytes]:
    data, made_by = {INPUT.encode()}, {}
    to_come = {name for node in graph.nodes for name in node.outputs} - {b""}
    for node in graph.nodes:
        operator, inputs = node.operator, list(node.inputs)
        if not to_come.isdisjoint(inputs):  # The runtime would sort them, and this pass would miss a flow.
            raise ValueError("its graph's nodes are out of order")
        to_come.difference_update(node.outputs)
        if data.isdisjoint(inputs) or operator in MEASURING:
            continue
        steering = inputs[4:5] if operator in RECURRENT else inputs[DATA_INPUTS.get(operator, 0) :]
        if not data.isdisjoint(steering):
            raise ValueError(f"in its graph, the cost of {operator[:40].decode()} may depend on the sensor's values")
        for name in filter(None, node.outputs):
            data.add(name)
            made_by[name] = operator
    return made_by


@cache
def _model_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="onnx_outline.proto")
    for message, rows in _SCHEMA.items():
        fields = file.message_type.add(name=message).field
        for name, number, kind in map(str.split, rows):
            label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            added = fields.add(name=name, number=int(number), label=label, type=field.TYPE_BYTES)
            if not kind.startswith("bytes"):
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind.rstrip('*')}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
