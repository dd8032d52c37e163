"""Small models with what ONNX's backend suite lacks: ai.onnx.ml, and what ONNX Runtime accepts."""

import numpy as np
import onnx
from skl2onnx import to_onnx
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm

WITHDRAWN = """ImageScaler<scale=0.5,bias=[1.0,2.0]> Affine<alpha=2.0,beta=3.0> Scale<scale=1.5>
    Crop<border=[1,2,0,1],scale=[2,3]> ScaledTanh<alpha=2.0,beta=3.0> MeanVarianceNormalization"""
GRAPHS = """
(map(string, float) x) => (y) { y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x) }
(map(int64, float) x) => (y) { y = ai.onnx.ml.CastMap<map_form = "SPARSE", max_map = 4>(x) }
(string[n] x) => (y) { y = ai.onnx.ml.CategoryMapper<cats_strings = ["a"], cats_int64s = [5]>(x) }
(float[n, 3] x) => (y) { y = ai.onnx.ml.FeatureVectorizer<inputdimensions = [2, 5]>(x, x) }
(int64[n] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_int64s = [1, 2], zeros = 0>(x) }
(float[n] x, float k) => (y) <float k = {1}> { y = Mul(x, k) }"""
LSTM = """(float[t, b, 1] x) => (y)
    <int8[1, 1, 4] w = {1, 2, 3, 4}, float[1] s = {0.5}, int8[1] z = {0}> {
    y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 1>(x, w, w, , , , , , s, z, s, z) }"""


def parsed(graph, opset=18):
    opsets = f'["" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> model {graph}")


def converted():
    x = np.random.default_rng(0).normal(size=(18, 3)).astype(np.float32)
    steps = impute.SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer()
    for classes in 2, 3:
        for estimator in (
            ensemble.RandomForestClassifier(2, max_depth=2, random_state=0),
            ensemble.GradientBoostingClassifier(n_estimators=2, max_depth=2, random_state=0),
            ensemble.ExtraTreesRegressor(2, max_depth=2, random_state=0),
            pipeline.make_pipeline(*steps, linear_model.LogisticRegression()),
            linear_model.Ridge(),
            svm.SVC(probability=True, random_state=0),
            svm.SVR(),
        ):
            yield to_onnx(estimator.fit(x, np.arange(len(x)) % classes), x[:1])


def sparse(indices):
    model = parsed("(float[n, 2] x) => (y) { y = MatMul(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([2, 3]), "w")
    places = onnx.numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 2]))
    return model


def models():
    yield from converted()
    yield from map(parsed, [*GRAPHS.strip().splitlines(), LSTM])
    yield from map(sparse, [[0, 3], [[0, 0], [1, 1]]])
    for operator in WITHDRAWN.split():
        yield parsed(f"(float[n, 2, 5, 6] x) => (y) {{ y = {operator}(x) }}", 7)
