"""Models from scikit-learn and LightGBM, trained on seeded data and converted as users do."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.support.models import Model, derived
from tests.support.traffic import Tensors

FEATURES = 32


def table(rows: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng([rows, seed]).standard_normal((rows, FEATURES), np.float32)


def rows(count: int, seed: int = 1) -> Tensors:
    return {"x": table(count, seed)}


def targets(x: NDArray[np.float32]) -> NDArray[Any]:
    """Noisy, and not linear in the features."""
    noise = np.random.default_rng(0).standard_normal(len(x))
    y: NDArray[Any] = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:12].sum(1) / 3 + noise / 2
    return y


def classes(x: NDArray[np.float32], count: int) -> NDArray[Any]:
    y = targets(x)
    return np.digitize(y, np.quantile(y, np.arange(1, count) / count))


def converted(estimator: Any, zipmap: bool = False) -> bytes:
    import onnxmltools
    import skl2onnx

    if type(estimator).__module__.startswith("lightgbm"):
        types = [("x", onnxmltools.convert.common.data_types.FloatTensorType([None, FEATURES]))]
        model = onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=zipmap)
    else:
        types = [("x", skl2onnx.common.data_types.FloatTensorType([None, FEATURES]))]
        options = {"zipmap": zipmap} if hasattr(estimator, "predict_proba") else None
        model = skl2onnx.convert_sklearn(estimator, initial_types=types, options=options)
    content: bytes = model.SerializeToString()
    return content


def forest() -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(500, random_state=0, n_jobs=-1)


def boosted() -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=500, random_state=0, verbose=-1)


def trained(name: str, make: Callable[[], Any], count: int) -> Model:
    def write(path: Path) -> None:
        x = table(4000)
        path.write_bytes(converted(make().fit(x, classes(x, count))))

    return Model(partial(derived, name, write), rows, ((1000,), (1,), (13,)))


ENSEMBLES = {"forest": trained("forest", forest, 3), "lightgbm": trained("lightgbm", boosted, 2)}
