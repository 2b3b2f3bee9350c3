import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nice_tf import InputError
from nice_tf.sklearn import FlowDensity, FlowImputer, FlowOutlierDetector
from tests.support import make_shop_table

SMALL_OPTIONS = {"flow_transform": "additive", "coupling": 1, "hidden": 1, "mid_dim": 2}
TABLE = make_shop_table(600)[["size", "unit price", "class"]].astype({"class": "category"})


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [FlowOutlierDetector, FlowImputer])
def test_estimator_passes_check_estimator(estimator_class):
    check_estimator(estimator_class(max_iter=2, **SMALL_OPTIONS))


@pytest.mark.extended
def test_detector_flags_contamination_fraction_in_pipeline():
    scaler = make_column_transformer(
        (StandardScaler(), ["size", "unit price"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    detector = FlowOutlierDetector(contamination=0.05, max_iter=100, **SMALL_OPTIONS)
    pipeline = make_pipeline(scaler, detector)
    assert np.sum(pipeline.fit_predict(TABLE) == -1) == 30
    rows = pd.DataFrame(
        {"size": 2.5, "unit price": [25.0, 55.0, 25.0], "class": ["small", "small", "unseen"]}
    )
    assert pipeline.predict(rows).tolist() == [1, -1, -1]
    np.testing.assert_array_equal(
        pipeline.decision_function(rows), pipeline.score_samples(rows) - detector.offset_
    )


@pytest.mark.parametrize("contamination", [0, 0.6, "high"])
def test_detector_rejects_invalid_contamination(contamination):
    with pytest.raises(InputError, match=f"contamination.*got {contamination!r}"):
        FlowOutlierDetector(contamination=contamination).fit(TABLE)


@pytest.mark.extended
def test_imputer_fills_numbers_and_categories_in_pipeline():
    table = TABLE.set_axis(TABLE.index[::-1])
    incomplete = table.copy()
    incomplete.iloc[::10, 0] = np.nan
    incomplete.iloc[1::10, 2] = np.nan
    encoder = make_column_transformer((OneHotEncoder(), ["class"]), remainder="passthrough")
    imputer = FlowImputer(max_iter=150, **SMALL_OPTIONS)
    pipeline = make_pipeline(imputer, encoder, LinearRegression()).fit(incomplete, table["size"])
    assert pipeline.score(incomplete, table["size"]) > 0.97
    filled = imputer.transform(incomplete)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(incomplete.isna()), incomplete)
    with pytest.raises(ValueError, match="unit price"):
        imputer.transform(incomplete.drop(columns="unit price"))


@pytest.mark.extended
def test_flow_density_passes_check_estimator():
    check_estimator(
        FlowDensity(flow_transform="additive", coupling=1, hidden=1, mid_dim=2, max_iter=2)
    )


@pytest.mark.extended
def test_flow_density_works_in_pipeline_and_grid_search():
    x = make_shop_table(400)[["size", "unit price"]]
    estimator = FlowDensity(flow_transform="affine", coupling=1, hidden=1)
    pipeline = make_pipeline(StandardScaler(), estimator)
    search = GridSearchCV(pipeline, {"flowdensity__max_iter": [1, 200]}, cv=2).fit(x)
    assert search.best_params_ == {"flowdensity__max_iter": 200}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(copy.score_samples(x), search.score_samples(x))
    assert copy[-1].sample(3, 0).shape == (3, 2)
