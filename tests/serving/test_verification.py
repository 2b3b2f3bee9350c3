"""The export of a table without a header, whose columns are one matrix `x`."""

import copy

import numpy as np
import pytest

import nice_tf
from nice_tf.serving.saved_model_session import SavedModelSession
from nice_tf.serving.signature_specs import build_signature_specs
from nice_tf.serving.verification import VerificationCalls, build_verification_calls, verify_export
from tests.support import TINY_OPTIONS

RNG = np.random.default_rng(0)
TABLE = np.stack(
    [RNG.random(200).round(3), RNG.poisson(3, 200), 1.7e9 + RNG.normal(0, 3000, 200).round(3)], 1
)


@pytest.fixture(scope="module")
def flow():
    return nice_tf.fit(TABLE, transform="affine", max_iter=25, **TINY_OPTIONS)


@pytest.fixture(scope="module")
def version_directory(flow, tmp_path_factory):
    return flow.export(tmp_path_factory.mktemp("export") / "matrix")


@pytest.fixture(scope="module")
def calls(flow):
    return build_verification_calls(flow.model)


def test_matrix_signatures_match_flow(flow, version_directory):
    session, x = SavedModelSession(version_directory), TABLE.copy()
    x[0, 1] = np.nan
    log_prob = session.run("log_prob", {"x": x})["log_prob"]
    np.testing.assert_allclose(log_prob, flow.log_prob(x), rtol=1e-5)
    np.testing.assert_array_equal(session.run("impute", {"x": x})["x"], flow.impute(x))


@pytest.mark.parametrize(
    ("signature", "column_index"), [("sample", 0), ("sample", 1), ("decode", 0)]
)
def test_verify_export_rejects_error_in_column_of_small_range(
    flow, version_directory, calls, signature, column_index
):
    expected = copy.deepcopy(calls.expected)
    expected[signature]["x"][0, column_index] += 0.5
    altered = VerificationCalls({signature: calls.requests[signature]}, expected)
    with pytest.raises(RuntimeError, match=f"'x' of the reloaded '{signature}'"):
        verify_export(version_directory, build_signature_specs(flow.schema), altered)
