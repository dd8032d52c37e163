"""The operators of ai.onnx.ml: as converters write them, and in forms that only files have."""

import numpy as np
import onnx
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from onnx import helper, numpy_helper
from sklearn import ensemble, linear_model, neighbors, preprocessing, svm, tree
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import plait
from tests.runtime.execute.compiled import Compiled
from tests.support import classical
from tests.support.accuracy import TOLERANCE

pytestmark = pytest.mark.filterwarnings("ignore")

X = classical.table(300)
CLASSIFIERS = {
    "logistic": lambda: make_pipeline(
        SimpleImputer(), preprocessing.StandardScaler(), PCA(8), linear_model.LogisticRegression()
    ),
    "selected": lambda: make_pipeline(
        preprocessing.Normalizer("l1"),
        SelectKBest(k=5),
        preprocessing.Binarizer(),
        linear_model.LogisticRegression(),
    ),
    "tree": lambda: tree.DecisionTreeClassifier(random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(11, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_estimators=20, verbose=-1),
    "rbf": lambda: svm.SVC(probability=True, random_state=0),
    "polynomial": lambda: svm.SVC(kernel="poly", coef0=1),
    "sigmoid": lambda: svm.NuSVC(kernel="sigmoid"),
    "neighbours": lambda: neighbors.KNeighborsClassifier(3),
}
REGRESSORS = {
    "ridge": linear_model.Ridge,
    "extra trees": lambda: ensemble.ExtraTreesRegressor(10, random_state=0),
    "lightgbm": lambda: LGBMRegressor(n_estimators=20, verbose=-1),
    "svr": svm.SVR,
    "linear svr": lambda: svm.SVR(kernel="linear"),
    "one class": svm.OneClassSVM,
}


def assert_close(actual, expected):
    if isinstance(expected, list):
        assert [sorted(each) for each in actual] == [sorted(each) for each in expected]
        tables = (
            [[each[key] for key in sorted(each)] for each in side] for side in (actual, expected)
        )
        assert_close(*map(np.array, tables))
    elif expected.dtype.kind == "f":
        limit = TOLERANCE * np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=limit, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def check(model, device="cpu", **inputs):
    compiled = Compiled(model, device=device)
    for actual, expected in zip(compiled(**inputs), compiled.peer.run(None, inputs), strict=True):
        assert_close(actual, expected)


def check_converted(content, missing):
    model = onnx.load_from_string(content)
    x = classical.table(43, 1)
    check(model, x=x[:1])
    check(model, x=x)
    if missing:
        x[::3, :6] = np.nan
    for device in "cpu", "reference":
        check(model, device, x=x)


@pytest.mark.parametrize("labels", [[3, 7], ["low", "middle", "high"]])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_converted_classifier_agrees_with_onnx_runtime(name, labels):
    estimator = CLASSIFIERS[name]().fit(X, np.array(labels)[classical.classes(X, len(labels))])
    check_converted(classical.converted(estimator), name in ("logistic", "forest", "lightgbm"))


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_converted_regressor_agrees_with_onnx_runtime(name):
    estimator = REGRESSORS[name]().fit(X, classical.targets(X))
    check_converted(classical.converted(estimator), name == "lightgbm")


@pytest.mark.parametrize("labels", [[3, 7], ["low", "middle", "high"]])
def test_zipmap_gives_a_dict_for_each_row(labels):
    estimator = CLASSIFIERS["forest"]().fit(X, np.array(labels)[classical.classes(X, len(labels))])
    content = classical.converted(estimator, zipmap=True)
    check_converted(content, missing=False)
    kind = "int64" if len(labels) == 2 else "string"
    assert (
        plait.InferenceSession(content).get_outputs()[1].type == f"seq(map({kind},tensor(float)))"
    )
    assert Compiled(onnx.load_from_string(content))(x=X[:0])[1] == []


def test_rows_weave_through_a_forest_to_the_same_bits():
    estimator = LGBMClassifier(n_estimators=30, verbose=-1).fit(X, classical.classes(X, 3))
    model = plait.Core().compile(classical.converted(estimator), hint="throughput", streams=1)
    assert "requests weave" in model.describe()
    whole = model.infer({"x": X})["probabilities"]
    futures = [model.submit({"x": X[i : i + 1]}) for i in range(len(X))]
    woven = np.concatenate([future.result()["probabilities"] for future in futures])
    assert woven.tobytes() == whole.tobytes()


def type_of(value):
    if isinstance(value, dict):
        key, item = (type_of(np.array([each])) for each in next(iter(value.items())))
        item.tensor_type.ClearField("shape")
        return helper.make_map_type_proto(key.tensor_type.elem_type, item)
    kind = value.dtype if value.dtype.kind != "U" else np.dtype(object)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(kind), [None] * value.ndim)


def single(op_type, x, outputs=1, version=3, **attributes):
    node = helper.make_node(op_type, ["x"], ["y", "z"][:outputs], domain="ai.onnx.ml", **attributes)
    results = [onnx.ValueInfoProto(name=name) for name in node.output]
    graph = helper.make_graph([node], "ml", [helper.make_value_info("x", type_of(x))], results)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


WORDS = np.array([["a", "x"], ["", "b"]], object)
REALS = np.float32([[-3, 1, 2], [0, 0, 0], [-1, -2, 0]])
F = np.float32
FORMS = [
    ("CategoryMapper", WORDS, {"cats_strings": ["b", "a"], "cats_int64s": [5, 6]}),
    ("CategoryMapper", np.array([6, 0]), {"cats_strings": ["b", "a"], "cats_int64s": [5, 6]}),
    ("LabelEncoder", WORDS, {"version": 1, "classes_strings": ["b", "a"], "default_int64": 9}),
    ("LabelEncoder", F([2.5, 0, 1]), {"keys_floats": [2.5, 0], "values_strings": ["p", "q"]}),
    ("LabelEncoder", WORDS, {"keys_strings": ["", "a"], "values_floats": [2.0, 3.0]}),
    ("OneHotEncoder", WORDS, {"cats_strings": ["b", "a"]}),
    ("OneHotEncoder", F([[4], [1]]), {"cats_int64s": [1, 2, 4], "zeros": 0}),
    ("Imputer", np.array([[0, 4], [5, 0]]), {"imputed_value_int64s": [7, 8]}),
    ("Scaler", np.array([[1, 4]]), {"offset": [1.0], "scale": [0.5]}),
    ("FeatureVectorizer", REALS, {"inputdimensions": [5]}),
    ("FeatureVectorizer", REALS, {"inputdimensions": [2]}),
    *[("Normalizer", REALS, {"norm": norm}) for norm in ("MAX", "L1", "L2")],
    ("ZipMap", REALS[0], {"classlabels_int64s": [3, 1, 2]}),
    ("DictVectorizer", {"c": F(2), "z": F(9), "a": F(1)}, {"string_vocabulary": ["a", "b", "c"]}),
    ("DictVectorizer", {7: F(3)}, {"int64_vocabulary": [1, 7]}),
    ("CastMap", {5: F(2), 1: F(3)}, {}),
    ("CastMap", {2: F(7), 0: F(3)}, {"cast_to": "TO_INT64", "map_form": "SPARSE", "max_map": 4}),
    *[
        (
            "LinearClassifier",
            REALS[::2] / 8 + 0.5 if transform == "PROBIT" else REALS[::2],
            {
                "outputs": 2,
                "coefficients": np.eye(3).ravel(),
                "intercepts": [0.0] * 3,
                "classlabels_ints": [7, 8, 9],
                "post_transform": transform,
            },
        )
        for transform in ("SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
    ],
]


@pytest.mark.parametrize(("op_type", "x", "attributes"), FORMS)
def test_a_form_agrees_with_onnx_runtime(op_type, x, attributes):
    model = single(op_type, x, **attributes)
    if isinstance(x, dict):
        x = {key: value if isinstance(value, str) else float(value) for key, value in x.items()}
    check(model, x=x)


def test_a_map_may_hold_strings():
    x = {7: "12", 0: "3"}
    vectorizer = single("DictVectorizer", x, int64_vocabulary=[1, 7])
    assert Compiled(vectorizer)(x=x)[0].tolist() == [["", "12"]]
    assert Compiled(single("CastMap", x, cast_to="TO_INT64"))(x=x)[0].tolist() == [[3, 12]]


def test_a_value_outside_the_categories_fails_its_request():
    model = Compiled(single("OneHotEncoder", WORDS, cats_strings=["a", "b"], zeros=0))
    with pytest.raises(plait.Error, match="2 elements that are none of its categories"):
        model(x=WORDS)


@pytest.mark.parametrize("given", [[1.0], {1: 2.0}, {"a": "b"}])
def test_a_map_of_other_types_is_refused(given):
    model = Compiled(single("DictVectorizer", {"a": F(1)}, string_vocabulary=["a"]))
    with pytest.raises(plait.Error, match="input 'x'"):
        model(x=given)
    assert model(x={})[0].tolist() == [[0]]


def stump(x, **changes):
    attributes = {
        "n_targets": 1,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.5, 0, 0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [10.0, 20.0],
    }
    return single("TreeEnsembleRegressor", x, **attributes | changes)


@pytest.mark.parametrize(
    ("column", "weights", "base"),
    [(0, [-0.4, 0.3], [0.1, 0.1]), (0, [0.2, 0.8], [0.1, 0.1]), (1, [0.2, 0.8], None)],
)
def test_the_only_score_of_two_classes_is_the_seconds(column, weights, base):
    x = F([[0], [1]])
    (node,) = stump(x).graph.node
    splits = {a.name: helper.get_attribute_value(a) for a in node.attribute if "nodes_" in a.name}
    leaves = {"class_treeids": [0, 0], "class_nodeids": [1, 2], "class_weights": weights}
    leaves |= {"class_ids": [column] * 2, "classlabels_int64s": [7, 9], "base_values": base}
    model = Compiled(single("TreeEnsembleClassifier", x, 2, **splits, **leaves))
    assert model(x=x)[0].tolist() == model.peer.run(None, {"x": x})[0].tolist() == [7, 9]


def test_an_imputer_with_too_few_values_uses_the_first():
    x = np.array([[0, 4, 0]])
    model = single("Imputer", x, imputed_value_int64s=[7, 8])
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 3
    check(model, x=x)


@pytest.mark.parametrize("takes_nan", [0, 1])
@pytest.mark.parametrize("threshold", [0.5, -np.inf, np.inf])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_each_mode_splits_as_it_says(mode, threshold, takes_nan):
    values = F([0, 0.5, 1, np.nextafter(F(0.5), F(0)), -np.inf, np.inf, -3e38, 3e38, 7, np.nan])
    compare = {"LEQ": "__le__", "GTE": "__ge__", "NEQ": "__ne__"}.get(mode, f"__{mode.lower()}__")
    expected = np.where(getattr(values, compare)(threshold) | np.isnan(values) & takes_nan, 10, 20)
    model = Compiled(
        stump(
            values[:, None],
            nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"],
            nodes_values=[threshold, 0, 0],
            nodes_missing_value_tracks_true=[takes_nan, 0, 0],
        )
    )
    for count in 9, 10:
        assert model(x=values[:count, None])[0].ravel().tolist() == expected[:count].tolist()


def test_a_threshold_in_f64_is_not_rounded_for_rows_of_f32():
    x = F([[0.1]])
    model = stump(
        x, nodes_values=None, nodes_values_as_tensor=numpy_helper.from_array(np.array([0.1, 0, 0]))
    )
    assert float(x[0, 0]) > 0.1
    assert Compiled(model)(x=x)[0].tolist() == [[20]]


@pytest.mark.parametrize(
    ("how", "first", "second"),
    [("SUM", [10, -4], 16), ("AVERAGE", [5, -2], 8), ("MIN", [10, -4], -4), ("MAX", [10, -4], 20)],
)
def test_leaves_are_aggregated_by_target(how, first, second):
    x = F([[0], [1]])
    twice = {
        "nodes_treeids": [0, 0, 0, 1],
        "nodes_nodeids": [0, 1, 2, 0],
        "nodes_featureids": [0] * 4,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF", "LEAF"],
        "nodes_values": [0.5, 0, 0, 0],
        "nodes_truenodeids": [1, 0, 0, 0],
        "nodes_falsenodeids": [2, 0, 0, 0],
        "target_treeids": [0, 0, 1],
        "target_nodeids": [1, 2, 0],
        "target_ids": [0, 1, 1],
        "target_weights": [10.0, 20.0, -4.0],
    }
    model = stump(x, **twice, n_targets=3, base_values=[1.0, 2, 3], aggregate_function=how)
    assert (Compiled(model)(x=x)[0] - [1, 2, 3]).tolist() == [[*first, 0], [0, second, 0]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LEQ", "BRANCH_LT", "LEAF"]}, "cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1 twice"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [0]}, "'nodes_featureids' has 1 entries"),
        ({"target_ids": [0, 1]}, "target 1 of 1"),
        ({"target_nodeids": [1, 5]}, "no node 5"),
    ],
)
def test_broken_trees_are_refused_at_load(changes, cause):
    with pytest.raises(plait.Error, match=cause) as error:
        Compiled(stump(F([[0]]), **changes))
    assert error.value.code == "invalid_model"


def test_a_row_with_too_few_features_is_refused():
    with pytest.raises(plait.Error, match="features is 1, and must be at least 3"):
        Compiled(stump(F([[0]]), nodes_featureids=[2, 0, 0]))(x=F([[0]]))
