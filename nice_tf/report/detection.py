"""How well a classifier tells a table's samples from its held-out rows."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from nice_tf.report.section import Section

_MIN_ROW_COUNT = 50
_MAX_VALUE_COUNT = 50_000
_EASY_DETECTION_AUC = 0.7


def build_detection_section(held_out: np.ndarray, samples: np.ndarray) -> Section:
    """Return the section on the detection AUC of `[row_count, column_count]` cells."""
    title = "Detection"
    row_count = min(len(held_out), len(samples), _MAX_VALUE_COUNT // samples.shape[1] + 100)
    if row_count < _MIN_ROW_COUNT:
        return Section(title, f"A detection AUC needs {_MIN_ROW_COUNT} held-out rows.")
    real = held_out[:row_count]
    # Samples get the real rows' missing cells, which alone would otherwise tell them apart.
    rows = np.concatenate([real, np.where(np.isnan(real), np.nan, samples[:row_count])])
    rows = np.nan_to_num(rows, nan=-1e300)  # The classifier rejects a column of NaN alone.
    classifier = HistGradientBoostingClassifier(
        max_iter=30, learning_rate=0.2, max_leaf_nodes=15, max_bins=63, random_state=0
    )
    is_real = np.arange(len(rows)) < row_count
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    with threadpool_limits(1):
        auc = cross_val_score(classifier, rows, is_real, cv=folds, scoring="roc_auc").mean()
    text = (
        f"The detection AUC is {auc:.2f}, for boosted trees on {row_count:,} held-out rows and as "
        "many samples. At 0.5 they look alike, and at 1 they never do."
    )
    if auc > _EASY_DETECTION_AUC:
        text += " The samples are easy to tell from real rows: do not use them in their place."
    return Section(title, text)
