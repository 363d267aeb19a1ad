"""A .pt2 file is only data. Were a payload here to run, it would create the file `marker`."""

import collections
import io
import json
import pickle
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
import torch
from support.torch_batches import assert_matches, randn
from torch import nn
from torch.export import Dim

import occ

X = randn(3, 4)
PAYLOAD = "open('marker','w').close()"
MODEL, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"
Ends = collections.namedtuple("Ends", "first last")


class Net(nn.Module):
    """The branch and the write make occ decompose it, which runs the Python that PyTorch writes."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x, approximate):
        y = nn.functional.gelu(self.layer(x), approximate=approximate)
        y[0].mul_(2)
        return {"y": torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))}


class Marking:
    def __reduce__(self):
        return exec, (PAYLOAD,)


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    (tmp_path / "marking.py").write_text(PAYLOAD)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    assert not (tmp_path / "marker").exists() and "marking" not in sys.modules


@pytest.fixture(scope="module")
def files():
    program = torch.export.export(Net(), (X, "tanh"), dynamic_shapes=({0: Dim("batch")}, None))
    torch.export.save(program, saved := io.BytesIO())
    with ZipFile(saved) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def load(files):
    with ZipFile("net.pt2", "w") as archive:
        for name, data in files.items():
            archive.writestr(f"net/{name}", data)
    return occ.PyTorchFrontend().load("net.pt2", occ.TargetArch.detect_host())


def replaced(files, old, new):
    """`new` goes inside a JSON string."""
    old, new = old.encode(), json.dumps(new)[1:-1].encode()
    assert old in files[MODEL]
    return files | {name: files[name].replace(old, new) for name in (MODEL, WEIGHTS)}


def edited(files, edit, name=MODEL):
    edit(fields := json.loads(files[name]))
    return files | {name: json.dumps(fields)}


def call_of(fields):
    return fields["graph_module"]["module_call_graph"][0]["signature"]


@pytest.mark.parametrize(
    "size",
    [
        PAYLOAD,
        f"Float({PAYLOAD!r})",
        f"Max({PAYLOAD!r}, 1)",
        f"Symbol({PAYLOAD!r})",
        f"Symbol('s0', integer={PAYLOAD})",
        f"S(Symbol({PAYLOAD!r}).name)",
        "Pow(9, Pow(9, Pow(9, 9)))",
    ],
)
def test_a_size_is_only_arithmetic(files, size):
    def edit(fields):
        sizes = fields["graph_module"]["graph"]["tensor_values"]["x"]["sizes"]
        sizes[0]["as_expr"]["expr_str"] = size

    with pytest.raises(occ.OccError, match=r"net.pt2: the size .* is not arithmetic"):
        load(edited(files, edit))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("p_layer_bias", f"b={PAYLOAD}", "is not a name"),
        ("true_graph_0", f'a"+str({PAYLOAD})+"', "is not a name"),
        ("torch.ops.aten.gelu.default", "torch.os.system", "is not supported"),
        ("torch.ops.aten.gelu.default", "torch.ops.aten.save.default", "is not supported"),
        ("torch.ops.aten.gelu.default", "_operator.call", "is not supported"),
    ],
)
def test_names_and_operations_have_a_grammar(files, old, new, message):
    with pytest.raises(occ.OccError, match=f"net.pt2: .*{message}"):
        load(replaced(files, old, new))


def test_no_operation_gets_the_name_of_a_file(files):
    def edit(fields):
        node = fields["graph_module"]["graph"]["nodes"][0]
        node["target"] = "torch.ops.aten.from_file.default"
        given = {"filename": {"as_string": "marker"}, "shared": {"as_bool": True}}
        node["inputs"] = [{"name": name, "arg": arg} for name, arg in given.items()]

    with pytest.raises(occ.OccError, match="the text 'filename' is not supported"):
        load(edited(files, edit))


def test_a_number_is_never_text(files):
    def edit(fields):
        next(iter(fields["range_constraints"].values()))["max_val"] = PAYLOAD

    with pytest.raises(occ.OccError, match=r"RangeConstraint\.max_val is .*does not accept"):
        load(edited(files, edit))


def test_a_guard_is_parsed(files):
    with pytest.raises(occ.OccError, match="which occ cannot check"):
        load(edited(files, lambda fields: fields.update(guards_code=[PAYLOAD])))


def test_free_text_stays_text(files):
    def edit(fields):
        call = call_of(fields)
        call["forward_arg_names"] = [f"x={PAYLOAD}", "b"]
        version, spec = json.loads(call["out_spec"])
        spec["context"] = json.dumps([{"__enum__": True, "fqn": "marking:Kind", "name": "key"}])
        call["out_spec"] = json.dumps([version, spec])
        for node in fields["graph_module"]["graph"]["nodes"]:
            node["metadata"]["stack_trace"] = f'File "a\n{PAYLOAD}\n", line 1, in f\n{PAYLOAD}'
            node["metadata"]["source_fn_stack"] = "f,torch.marking"
        constant = fields["graph_module"]["signature"]["input_specs"][-1]["constant_input"]
        constant["value"] = fields["graph_module"]["graph"]["inputs"][-1]
        constant["value"]["as_string"] = f"'+str({PAYLOAD})+'"

    # A dot would split the path, so this payload has none.
    files = edited(replaced(files, "layer.bias", "layer.a\"+str(open('marker','w'))+\""), edit)
    signature = load(files).signature
    assert [x.name for x in (*signature.inputs, *signature.outputs)] == [f"x={PAYLOAD}", "key"]


def test_a_default_factory_is_not_imported(files):
    def edit(fields):
        version, spec = json.loads(call_of(fields)["out_spec"])
        context = {"default_factory_module": "marking", "default_factory_name": "f"}
        spec |= {"type": "collections.defaultdict", "context": context | {"dict_context": ["y"]}}
        call_of(fields)["out_spec"] = json.dumps([version, spec])

    assert len(load(edited(files, edit)).signature.outputs) == 1


def test_pickles_and_native_code_are_left_unopened(files):
    extras = ["data/sample_inputs/model.pt", "data/weights/model.pt", "data/constants/model.pt"]
    extras += ["data/aotinductor/model/model.so"]
    assert load(files | dict.fromkeys(extras, pickle.dumps(Marking()))).signature.inputs


def test_pickled_weights_are_refused(files):
    def edit(fields):
        fields["config"]["layer.weight"] |= {"use_pickle": True, "path_name": "pickled"}

    files = edited(files, edit, WEIGHTS) | {"data/weights/pickled": pickle.dumps(Marking())}
    with pytest.raises(occ.OccError, match="holds pickled objects"):
        load(files)


def test_the_legacy_format_is_refused(files):
    legacy = {"version": "8.2", "serialized_exported_program.json": files[MODEL]}
    with pytest.raises(occ.OccError, match=r"torch\.export\.save"):
        load(legacy | {"serialized_state_dict.pt": pickle.dumps(Marking())})


def test_a_damaged_file_gets_a_message(files):
    with pytest.raises(occ.OccError, match=r"net\.pt2: cannot read it as an exported program"):
        load(files | {MODEL: files[MODEL][:-9]})
    with pytest.raises(occ.OccError, match=r"all the data of the weight 'layer\.weight'"):
        load(files | {"data/weights/weight_0": b""})


def test_the_guards_of_a_strict_export_are_checked():
    class Even(nn.Module):
        def forward(self, factor, x):
            return x * factor if x.shape[0] % 2 == 0 else x

    sizes = None, {0: Dim.AUTO}
    program = torch.export.export(Even(), (3, randn(4)), dynamic_shapes=sizes, strict=True)
    torch.export.save(program, "even.pt2")
    model = occ.compile("even.pt2")
    assert_matches(model(3, randn(6)), randn(6) * 3)
    with pytest.raises(occ.OccError, match=r"x.shape\[0\] % 2"):
        model(3, randn(5))


def test_an_ordinary_file_loads_whatever_its_names():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict({"é-1": nn.Linear(4, 4), "in": nn.Linear(4, 4)})
            self.table = randn(4, 6).T[1:5]

        def forward(self, x, y):
            x = self.parts["in"](self.parts["é-1"](x)) @ self.table
            with torch.no_grad():
                x = x.masked_fill(x > 0.5, -torch.inf) / y.shape[0] ** 0.5
            return Ends(x[x[:, 0] > -9], torch.einsum("ij->j", y)), y.shape[0] // 3

    torch.utils._pytree._register_namedtuple(Ends, serialized_type_name="tests.Ends")
    net, rows = Odd(), Dim("rows")
    sizes = {0: rows}, {0: 2 * rows}
    torch.export.save(torch.export.export(net, (X, randn(6, 2)), dynamic_shapes=sizes), "odd.pt2")
    torch.utils._pytree._deregister_pytree_node(Ends)
    model = occ.compile(Path("odd.pt2"))
    for arguments in ((randn(1, 4), randn(2, 2)), (randn(5, 4), randn(10, 2))):
        (ends, count), (expected, expected_count) = model(*arguments), net(*arguments)
        assert_matches([ends["first"], ends["last"]], expected)
        assert count == expected_count
