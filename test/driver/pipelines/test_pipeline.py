import re
from pathlib import Path
from typing import Literal

import pytest
from support.layer_model import assert_right, layer

import occ
from occ.driver.pipelines.passes import our_passes
from occ.driver.pipelines.pipeline import builtin_pipelines, load_pipeline, parse_pipeline
from occ.driver.pipelines.steps import check_steps, parse_steps

HEAD = "version = 2\ninput = 'model'\ndevice = 'cpu'\n"
STORED = Path(__file__).parents[2] / "stored/Inputs"
STAGE = HEAD + "[[stage]]\nname = 'a'\n"


@pytest.mark.parametrize("name", builtin_pipelines())
def test_a_builtin_pipeline_has_its_stages_and_only_known_passes(name):
    pipeline = load_pipeline(name)
    stages = {"air": "rocdl outlined gpu binary", "air-cpu": "rocdl outlined threads llvm"}
    stages |= {"neutral": "linalg", "air-vulkan": stages["air"]}
    stages |= dict.fromkeys(("gpu", "vulkan"), "linalg launch outlined gpu binary llvm")
    stages |= {"metal": "linalg launch outlined gpu source llvm", "ane": "linalg vector llvm"}
    stages["gpu-emulated"] = "linalg launch outlined threads llvm"
    assert " ".join(x.name for x in pipeline.stages) == stages.get(name, "linalg vector llvm")
    check_steps([step for stage in pipeline.stages for step in stage.steps], name)


@pytest.mark.parametrize("name", ["default", "plain", "air", "air-cpu"])
def test_a_file_of_format_1_gets_the_input_and_device_that_its_passes_imply(name):
    old, new = load_pipeline(STORED / f"{name}.toml"), load_pipeline(name)
    assert (old.input, old.device) == (new.input, new.device)


def test_a_file_of_format_1_that_lowers_nothing_takes_anything():
    old = parse_pipeline("version = 1\n[[stage]]\nname = 'a'\npasses = ['cse']", "mine")
    assert (old.input, old.device) == ("any", "any")


def test_the_default_pipeline_starts_with_the_passes_that_hold_for_any_device():
    [neutral] = load_pipeline("neutral").stages
    assert load_pipeline("default").stages[0].steps[: len(neutral.steps)] == neutral.steps
    assert all(our_passes()[step.name].startswith("occ.passes.graph.") for step in neutral.steps)


def test_the_neutral_passes_give_the_same_graph_for_every_device(command):
    options = STORED / "attention.onnx", "--pipeline", "neutral", "--stage", "linalg"
    graphs = {command("opt", *options, "--target", x).out for x in ("haswell", "sm_90")}
    assert len(graphs) == 1


def test_a_pipeline_for_another_input_is_refused():
    with pytest.raises(occ.UsageError, match=r"(?s)not a model for a CPU.*--pipeline default"):
        occ.compile(layer(), pipeline=STORED / "air-cpu.toml")


def test_upstream_options_are_spelt_as_mlir_wants():
    text = STAGE + "passes = [{name = 'canonicalize', top-down = false, max-iterations = 2}]"
    [step] = parse_pipeline(text, "mine").stages[0].steps
    assert str(step) == "canonicalize{top-down=false max-iterations=2}"
    check_steps([step], "mine")


def test_commas_inside_brackets_do_not_split_passes():
    steps = parse_steps("cse, func.func(cse,canonicalize{a=1,2}),")
    assert list(map(str, steps)) == ["cse", "func.func(cse,canonicalize{a=1,2})"]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    plain = load_pipeline("plain")
    (tmp_path / "Mine.TOML").write_text(plain.text, "utf-8-sig", newline="\r\n")
    assert load_pipeline(tmp_path / "Mine.TOML").stages == plain.stages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with `version = 2`"),
        ("version = 3\nnew = 1", "needs a newer occ"),
        ("version = 1", "at least one [[stage]]"),
        ("version = 1\nstages = []", "unknown key 'stages'"),
        ("version = 1\n[[stage]\n", "line 2"),
        ("version = 1\nstage = " + "[" * 5000, "recursion"),
        (STAGE.replace("input = 'model'", "") + "passes = []", "`input` must be one of 'model', "),
        (STAGE.replace("'cpu'", "['cpu']") + "passes = []", "`device` must be one of 'cpu', "),
        (STAGE.replace("= 2", "= 1") + "passes = []", "unknown key 'input'"),
        (STAGE + "passes = [{include = '../mine'}]", "cannot include '../mine'"),
        (STAGE + "passes = [{include = 'neutral', name = 'cse'}]", "unknown key 'name'"),
        (STAGE, "a list of `passes`"),
        (STAGE.replace("'a'", "'../a'") + "passes = []", "one-word `name`"),
        (STAGE + "passes = [3]", "not 3"),
        (STAGE + "passes = []\n[[stage]]\nname = 'a'\npasses = []", "the same name"),
        (STAGE + "passes = ['csee']", "unknown pass 'csee'"),
        (STAGE + "passes = [{name = 'cse', fast = true}]", "no such option fast"),
        (STAGE + "passes = ['affine-loop-tile']", "try: func.func(affine-loop-tile)"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_pipeline_is_refused(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(occ.UsageError, match=f"(?s)bad.toml: .*{re.escape(message)}"):
        occ.compile(layer(), pipeline=tmp_path / "bad.toml")


def test_a_passs_keyword_parameters_are_its_typed_options(pipeline_with):
    seen = []

    def extra(
        program,
        *,
        tile_size: int = 1,
        ratio: float = 1,
        mode: Literal["a", "b"] | None = None,
        sizes: tuple[int, ...] = (),
    ):
        seen.append((tile_size, ratio, mode, sizes))

    def compile_with(options):
        return occ.compile(layer(), pipeline=pipeline_with(extra, "linalg", options))

    assert_right(compile_with("tile-size=4 ratio=2 mode=b sizes=1,2"))
    assert seen == [(4, 2, "b", (1, 2))]
    for options, message in [
        ("tile-size=true", "takes int, not True"),
        ("mode=c", "not 'c'"),
        ("sizes=1,x", "takes tuple"),
        ("tile=4", "no option 'tile'"),
    ]:
        with pytest.raises(occ.UsageError, match=message):
            compile_with(options)
