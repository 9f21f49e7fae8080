import io
import json
import zipfile

BATCH = {"as_expr": {"expr_str": "Mul(Integer(1), Symbol('s', positive=True))"}}


def meta(*sizes, **more):
    numbers = [size if size is BATCH else {"as_int": size} for size in sizes]
    return {"dtype": 7, "sizes": numbers, "strides": [{"as_int": 1}] * len(sizes), **more}


def tensor(name):
    return {"as_tensor": {"name": name}}


def members(operator, sizes, **arguments):
    inputs = [
        {"name": name, "arg": each} for name, each in ({"self": tensor("x")} | arguments).items()
    ]
    node = {"target": f"torch.ops.aten.{operator}", "inputs": inputs, "outputs": [tensor("y")]}
    values = {"x": meta(BATCH, 2, 2, 2), "y": meta(BATCH, *sizes)}
    signature = {
        "input_specs": [
            {"parameter": {"arg": {"name": "w"}, "parameter_name": "w"}},
            {"user_input": {"arg": tensor("x")}},
        ],
        "output_specs": [{"user_output": {"arg": tensor("y")}}],
    }
    module = {"graph": {"nodes": [node], "tensor_values": values}, "signature": signature}
    weight = {"path_name": "w", "is_param": True, "tensor_meta": meta(2, 2, requires_grad=True)}
    parts = [
        {"graph_module": module, "schema_version": {"major": 8}},
        {"config": {"w": weight}},
        {},
    ]
    return [*(json.dumps(part).encode() for part in parts), bytes(16)]


def zipped(parts):
    names = [
        "models/model.json",
        "data/weights/model_weights_config.json",
        "data/constants/model_constants_config.json",
        "data/weights/w",
    ]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in zip(names, parts, strict=True):
            archive.writestr(f"m/{name}", part)
    return content.getvalue()


PROGRAMS = [
    members("linear.default", (2, 2, 2), weight=tensor("w")),
    members("mul_.Tensor", (2, 2, 2), other={"as_float": "Infinity"}),
    members("slice.Tensor", (2, 1, 2), dim={"as_int": 2}, start={"as_int": -1}),
    members("permute.default", (2, 2, 2), dims={"as_ints": [0, 2, 3, 1]}),
    members("pad.default", (2, 2, 4), pad={"as_ints": [1, 1]}, mode={"as_string": "reflect"}),
    members("avg_pool2d.default", (2, 1, 1), kernel_size={"as_ints": [2]}),
    members("sum.dim_IntList", (2, 2), dim={"as_ints": [1]}),
    members(
        "einsum.default",
        (2,),
        equation={"as_string": "n...c,cd->nd"},
        tensors={"as_tensors": [{"name": "x"}, {"name": "w"}]},
    ),
]

SEEDS = {"pt2": [*(b"\0".join(parts) for parts in PROGRAMS), zipped(PROGRAMS[0])]}
