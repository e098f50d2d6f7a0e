"""Small ONNX graphs from `windows` to `features`, written in ONNX's text form."""

import onnx


def graph(body="", shape=(128, 6), width=4):
    """`body` may use `x`, the windows' mean [count, 1], and makes `y`, which is added to the features."""
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]>
        made_up (float[count, {shape[0]}, {shape[1]}] windows) => (float[count, {width}] features)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[2] wide = {{1, {width}}}>
        {{
            columns = ReduceMean <keepdims = 0> (windows, two)
            x = ReduceMean (columns, one)
            {body or "y = Identity (x)"}
            total = Add (x, y)
            features = Expand (total, wide)
        }}""")


def number(name, value):
    return f"{name} = Constant <value = int64[1] {{{value}}}> ()\n"
