"""Exports of scikit-learn, XGBoost and LightGBM models, against their own predictions."""

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, linear_model, neural_network, preprocessing, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from support.onnx_models import run_reference
from support.tools import FULL_SUITE

import occ

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = np.array(["100% café", "b */", "c"])
FEW = {"n_estimators": 20, "random_state": 0}
LIGHT = FEW | {"verbose": -1, "n_jobs": 1}


def data(classes, missing=False, seed=0, rows=300):
    """The last feature is a category. With no classes, the target is a number."""
    random = np.random.default_rng(seed)
    x = np.float32(np.c_[random.normal(size=(rows, 5)), random.integers(6, size=rows)])
    y = x[:, 0] * x[:, 1] + x[:, 2] + 2 * np.isin(x[:, 5], (1, 4)) + random.normal(size=rows) / 3
    x[:, :5][random.random((rows, 5)) < 0.1 * missing] = np.nan
    return x, np.digitize(y, [0.5, 2][: classes - 1]) if classes else y


def exported(model, x):
    types = [("x", FloatTensorType([None, x.shape[1]]))]
    if isinstance(model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(model, initial_types=types)
    if isinstance(model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(model, initial_types=types)
    return skl2onnx.to_onnx(model, x[:1])


def assert_predicts_alike(model, x, y, new, **options):
    compiled = occ.compile(exported(model.fit(x, y, **options), x), threads=2)
    for rows in new, new[:1]:
        first, *scores = compiled.run({compiled.signature.inputs[0].name: rows}).values()
        if not scores:
            np.testing.assert_allclose(
                first.reshape(len(rows), *y.shape[1:]), model.predict(rows), atol=2e-5
            )
            continue
        labels = compiled.signature.outputs[0].labels
        assert list(np.take(labels, first) if labels else first) == list(model.predict(rows))
        if hasattr(model, "predict_proba"):
            assert list(compiled.signature.outputs[1].labels) == list(model.classes_)
            np.testing.assert_allclose(scores[0], model.predict_proba(rows), atol=2e-5)


def scaled(model):
    return make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), model)


# Each with its number of classes, and whether it takes missing values.
MODELS = {
    "forest": (ensemble.RandomForestClassifier(**FEW), 3, False),
    "forest of two classes": (ensemble.RandomForestClassifier(**FEW), 2, False),
    "forest of numbers": (ensemble.RandomForestRegressor(**FEW), 0, False),
    "tree": (tree.DecisionTreeClassifier(), 3, False),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), 3, False),
    "boosting of two classes": (ensemble.GradientBoostingClassifier(**FEW), 2, False),
    "boosting of numbers": (ensemble.GradientBoostingRegressor(**FEW), 0, False),
    "histograms": (ensemble.HistGradientBoostingClassifier(max_iter=9), 3, True),
    "xgboost": (xgboost.XGBClassifier(n_jobs=1, **FEW), 3, True),
    "xgboost of two classes": (xgboost.XGBClassifier(n_jobs=1, **FEW), 2, True),
    "xgboost of numbers": (xgboost.XGBRegressor(n_jobs=1, **FEW), 0, True),
    "lightgbm": (lightgbm.LGBMClassifier(**LIGHT), 3, True),
    "lightgbm of two classes": (lightgbm.LGBMClassifier(**LIGHT), 2, True),
    "logistic": (scaled(linear_model.LogisticRegression()), 3, True),
    "logistic of two classes": (scaled(linear_model.LogisticRegression()), 2, True),
    "ridge": (linear_model.Ridge(), 0, False),
    "svc": (svm.SVC(), 3, False),
    "svc with probabilities": (svm.SVC(probability=True, kernel="poly", random_state=0), 3, False),
    "svc of two classes": (svm.SVC(probability=True, random_state=0), 2, False),
    "svr": (make_pipeline(preprocessing.Normalizer(), svm.SVR(kernel="sigmoid")), 0, False),
}


@pytest.mark.parametrize("name", [*MODELS][:: 1 if FULL_SUITE else 4])
def test_it_predicts_what_its_library_does(name):
    model, classes, missing = MODELS[name]
    assert_predicts_alike(model, *data(classes, missing), data(classes, missing, 1)[0])


def test_a_tie_among_many_trees_goes_to_the_first_class():
    model, new = ensemble.RandomForestClassifier(250, random_state=0), data(2, seed=1, rows=999)[0]
    assert_predicts_alike(model, *data(2, rows=40), new)
    assert (model.predict_proba(new) == 0.5).any()


def test_a_forest_with_missing_values():
    """skl2onnx leaves out which way they go, so that is put back."""
    forest, (new, _) = ensemble.RandomForestRegressor(**FEW).fit(*data(0, True)), data(0, True, 1)
    model = exported(forest, new)
    [ways] = (x for x in model.graph.node[0].attribute if "missing" in x.name)
    ways.ints[:] = np.concatenate([x.tree_.missing_go_to_left for x in forest.estimators_])
    np.testing.assert_allclose(occ.compile(model)(new).ravel(), forest.predict(new), atol=2e-5)


def test_categories_and_more_rows_than_are_taken_at_a_time():
    model, new = lightgbm.LGBMRegressor(min_data_per_group=5, **LIGHT), data(0, True, 1, 9000)[0]
    assert_predicts_alike(model, *data(0, True), new, categorical_feature=[5])
    columns = make_column_transformer((preprocessing.OneHotEncoder(), [5]), remainder="passthrough")
    assert_predicts_alike(
        make_pipeline(columns, linear_model.Ridge()), *data(0), data(0, seed=1)[0]
    )


@pytest.mark.parametrize(
    "model", [tree.DecisionTreeClassifier(), neural_network.MLPClassifier(4, random_state=0)]
)
def test_string_labels_are_in_the_signature(command, tmp_path, model):
    x, y = data(3)
    assert_predicts_alike(model, x, NAMES[y], data(3, seed=1)[0])
    onnx.save(exported(model, x), tmp_path / "m.onnx")
    assert "FAIL" not in command("verify", "m.onnx", "--dim", "X_dim0=9").out
    command("compile", "m.onnx")
    command("compile", "m.steps/step1_linalg.mlir", "-o", "resumed.so")
    assert [x.labels for x in occ.load("resumed.so").signature.outputs] == [tuple(NAMES)] * 2
    assert NAMES[0] in command("inspect", "m.so").out


@pytest.mark.parametrize("classes", [2, 3])
def test_the_scores_of_an_svc_are_onnx_runtimes(classes):
    x, y = data(classes)
    model = skl2onnx.to_onnx(svm.SVC().fit(x, y), x, options={"zipmap": False})
    found = occ.compile(model).run({"X": x}).values()
    for actual, expected in zip(found, run_reference(model, {"X": x})):
        np.testing.assert_allclose(actual, expected, atol=2e-5)
