"""A flow as a scikit-learn density estimator, outlier detector and imputer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import (
    BaseEstimator,
    DensityMixin,
    OneToOneFeatureMixin,
    OutlierMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import nice_tf
from nice_tf.core import limits
from nice_tf.core.options import validate_range
from nice_tf.data.raw_values import is_numeric

_AUTO_CONTAMINATION = 0.01
_ROW_MULTIPLE = 64
"""Rows that do not fill a SIMD register round differently, yet their order must not matter."""


@dataclass(kw_only=True, eq=False, repr=False)
class _FlowEstimator(BaseEstimator):
    """Fits `flow_` to a numeric array, or to a DataFrame that may have categories and dates."""

    preset: str = "fast"
    flow_transform: str | None = None  # scikit-learn takes `transform` for a method.
    latent: str | None = None
    coupling: int | None = None
    mid_dim: int | None = None
    hidden: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    max_iter: int | None = None
    max_seconds: float | None = None
    random_state: int | np.random.RandomState | None = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_rows(self, x: Any, *, reset: bool) -> Any:
        """Return a float64 array, or a DataFrame if a training column was not numeric."""
        if reset:
            self._is_numeric = not isinstance(x, pd.DataFrame) or all(
                is_numeric(values) for _, values in x.items()
            )
        if self._is_numeric:
            return validate_data(
                self,
                x,
                reset=reset,
                dtype=np.float64,
                ensure_all_finite="allow-nan",
                ensure_min_samples=limits.MIN_ROW_COUNT if reset else 1,
            )
        frame = pd.DataFrame(validate_data(self, x, reset=reset, skip_check_array=True))
        default_names = [f"x{index}" for index in range(frame.shape[1])]
        return frame.set_axis(getattr(self, "feature_names_in_", default_names), axis=1)

    def _fit_flow(self, x: Any) -> Any:
        """Set `flow_`, and return the validated rows."""
        options = self.get_params()
        options.pop("contamination", None)
        options["transform"] = options.pop("flow_transform")
        options["seed"] = _to_seed(options.pop("random_state"))
        rows = self._validate_rows(x, reset=True)
        self.flow_ = nice_tf.fit(rows, test_share=0.0, quiet=True, **options)
        self.n_iter_ = self.flow_.metrics["steps"]
        return rows

    def _run_query(self, method_name: str, rows: Any) -> Any:
        """Call a method of `flow_` on validated rows."""
        indices = np.arange(len(rows) + -len(rows) % _ROW_MULTIPLE) % max(1, len(rows))
        result = getattr(self.flow_, method_name)(rows.take(indices, axis=0))
        return result.take(np.arange(len(rows)), axis=0)

    def _validate_new_rows(self, x: Any) -> Any:
        check_is_fitted(self, "flow_")
        return self._validate_rows(x, reset=False)


class FlowDensity(DensityMixin, _FlowEstimator):
    """The density of a table, in which NaN is a missing value.

    The parameters are the options of `nice_tf.fit`; None leaves one to the preset. `flow_` is the
    fitted `Flow`. `X` is a numeric `[row_count, column_count]` array, or a DataFrame that may also
    have categories and dates.
    """

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: N803
        """Train on the rows of `X`. `y` is ignored."""
        self._fit_flow(X)
        return self

    def score_samples(self, X: Any) -> np.ndarray:  # noqa: N803
        """Return each row's log-density in nats."""
        return self._run_query("log_prob", self._validate_new_rows(X)).astype(np.float64)

    def score(self, X: Any, y: Any = None) -> float:  # noqa: N803
        """Return the mean log-density, as `GaussianMixture` has it."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Return `n_samples` rows: an array, or a DataFrame if a column is not numeric."""
        check_is_fitted(self, "flow_")
        return self.flow_.sample(n_samples, _to_seed(random_state))


@dataclass(kw_only=True, eq=False, repr=False)
class FlowOutlierDetector(OutlierMixin, _FlowEstimator):
    """Flags rows by `anomaly_score`. The data and other parameters are those of `FlowDensity`.

    Args:
        contamination: The fraction of the training rows to flag, above 0 and up to 0.5. "auto"
            flags what is more unusual than 99% of the rows that training held out.

    Attributes:
        offset_: The value of `score_samples` below which a row is an outlier.
    """

    contamination: float | str = "auto"

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: N803
        """Train on the rows of `X`, and set `offset_`. `y` is ignored."""
        if self.contamination != "auto":
            validate_range("contamination", self.contamination, 1e-9, 0.5)
        rows = self._fit_flow(X)
        if isinstance(self.contamination, str):
            scores, fraction = -self.flow_.model.reference_scores.numpy(), _AUTO_CONTAMINATION
        else:
            scores, fraction = self._compute_scores(rows), self.contamination
        self.offset_ = float(np.quantile(scores.astype(np.float64), fraction))
        return self

    def _compute_scores(self, rows: Any) -> np.ndarray:
        return -self._run_query("score", rows)["anomaly_score"].to_numpy(np.float64)

    def score_samples(self, X: Any) -> np.ndarray:  # noqa: N803
        """Return each row's negated `anomaly_score`, so that lower is more unusual."""
        return self._compute_scores(self._validate_new_rows(X))

    def decision_function(self, X: Any) -> np.ndarray:  # noqa: N803
        """Return `score_samples(X) - offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        """Return -1 for each outlier and 1 for each inlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)


class FlowImputer(OneToOneFeatureMixin, TransformerMixin, _FlowEstimator):
    """Fills missing values by `Flow.impute`. The data and parameters are those of `FlowDensity`."""

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: N803
        """Train on the rows of `X`, incomplete ones included. `y` is ignored."""
        self._fit_flow(X)
        return self

    def transform(self, X: Any) -> Any:  # noqa: N803
        """Return `X` with the conditional mean, or likeliest category, in each missing cell.

        The result is a float64 array, or a DataFrame if a training column was not numeric.
        """
        return self._run_query("impute", self._validate_new_rows(X))


def _to_seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
