import pickle

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nice_tf.sklearn import FlowDensity
from tests.support import make_shop_table


def test_flow_density_passes_check_estimator():
    check_estimator(
        FlowDensity(flow_transform="additive", coupling=1, hidden=1, mid_dim=2, max_iter=2)
    )


def test_flow_density_works_in_pipeline_and_grid_search():
    x = make_shop_table(400)[["size", "unit price"]]
    estimator = FlowDensity(flow_transform="affine", coupling=1, hidden=1)
    pipeline = make_pipeline(StandardScaler(), estimator)
    search = GridSearchCV(pipeline, {"flowdensity__max_iter": [1, 200]}, cv=2).fit(x)
    assert search.best_params_ == {"flowdensity__max_iter": 200}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(copy.score_samples(x), search.score_samples(x))
    assert copy[-1].sample(3, 0).shape == (3, 2)
