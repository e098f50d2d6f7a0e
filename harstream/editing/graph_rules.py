"""What an imported ONNX graph may hold.

The rules make a graph's cost depend on the size of its input and never on the values. Running it at each size then
shows all that it will ever do.
"""

import onnx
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
DATA_INPUTS = {name: count for count, names in _OPERATORS.items() for name in names.split()}
# Of these, only input 4, the sequences' lengths, decides the work.
RECURRENT = ("RNN", "GRU", "LSTM")
MEASURING = ("Shape", "Size")
RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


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
        model = onnx.ModelProto.FromString(graph)
    except (DecodeError, UnicodeDecodeError):
        raise ValueError("its graph is not ONNX") from None
    _check_parts(model)
    made_by = _follow_data(model.graph)
    for name in made_by.keys() - {output.name for output in model.graph.output}:
        model.graph.output.add(name=name)
    return model.SerializeToString(), made_by


def _check_parts(model: onnx.ModelProto) -> None:
    nodes = model.graph.node
    if len(nodes) > limits.GRAPH_NODES:
        raise ValueError(f"its graph has more than {limits.GRAPH_NODES} nodes")
    texts = (text for node in nodes for text in (node.op_type, *node.input, *node.output))
    if not all(isinstance(text, str) for text in texts):  # Protobuf gives bytes for a string that is not UTF-8.
        raise ValueError("its graph has names that are not UTF-8")
    if model.functions or any(node.domain not in ("", "ai.onnx") for node in nodes):
        raise ValueError("its graph uses custom operators")
    attributes = [attribute for node in nodes for attribute in node.attribute]
    if model.graph.sparse_initializer or any(map(_holds_graph_or_sparse_tensor, attributes)):
        raise ValueError("its graph has loops, branches or sparse tensors")
    tensors = [*model.graph.initializer, *(tensor for a in attributes for tensor in (a.t, *a.tensors))]
    if any(tensor.external_data for tensor in tensors):
        raise ValueError("its graph refers to external data")
    if any(node.op_type.startswith(RANDOM) for node in nodes):
        raise ValueError("its graph draws random numbers")


def _holds_graph_or_sparse_tensor(attribute: onnx.AttributeProto) -> bool:
    return any(map(attribute.HasField, ("g", "sparse_tensor"))) or bool(attribute.graphs or attribute.sparse_tensors)


def _follow_data(graph: onnx.GraphProto) -> dict[str, str]:
    data, made_by = {INPUT}, {}
    to_come = {name for node in graph.node for name in node.output} - {""}
    for node in graph.node:
        operator, inputs = node.op_type, list(node.input)
        if not to_come.isdisjoint(inputs):  # The runtime would sort them, and this pass would miss a flow.
            raise ValueError("its graph's nodes are out of order")
        to_come.difference_update(node.output)
        if data.isdisjoint(inputs) or operator in MEASURING:
            continue
        steering = inputs[4:5] if operator in RECURRENT else inputs[DATA_INPUTS.get(operator, 0) :]
        if not data.isdisjoint(steering):
            raise ValueError(f"in its graph, the cost of {operator[:40]} may depend on the sensor's values")
        for name in filter(None, node.output):
            data.add(name)
            made_by[name] = operator
    return made_by
