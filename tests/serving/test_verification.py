"""What verification rejects. The table has no header, so its columns are one matrix `x`."""

import copy

import numpy as np
import pytest

from nice_tf.serving.saved_model_session import SavedModelSession
from nice_tf.serving.signatures import ServingFunctions
from nice_tf.serving.verification import build_verification_calls, verify_export
from tests.support import TINY_OPTIONS, build_untrained_flow

RNG = np.random.default_rng(0)
TABLE = np.stack(
    [RNG.random(200).round(3), RNG.poisson(3, 200), 1.7e9 + RNG.normal(0, 3000, 200).round(3)], 1
)


@pytest.fixture(scope="module")
def flow():
    return build_untrained_flow(TABLE, 0.05, transform="affine", **TINY_OPTIONS)


@pytest.fixture(scope="module")
def version_directory(flow, tmp_path_factory):
    return flow.export(tmp_path_factory.mktemp("export") / "matrix")


def build_calls_by_name(flow):
    calls = build_verification_calls(ServingFunctions(flow.model), flow.predictor)
    return {call.query.name: call for call in calls}


@pytest.fixture(scope="module")
def calls(flow):
    return build_calls_by_name(flow)


@pytest.mark.extended
def test_matrix_signatures_match_flow(flow, version_directory):
    session, x = SavedModelSession(version_directory, optimize=False), TABLE.copy()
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
    call = copy.deepcopy(calls[signature])
    call.expected["x"][0, column_index] += 0.5
    with pytest.raises(RuntimeError, match=f"'x' of the reloaded '{signature}'"):
        verify_export(version_directory, flow.model.layout, [call])


@pytest.fixture(scope="module")
def inpainting_call(image_run):
    return build_calls_by_name(image_run.flow)["inpaint"]


@pytest.mark.parametrize(
    "fill",
    [
        pytest.param(lambda request: request["x"], id="unfilled"),
        pytest.param(lambda request: np.where(request["mask"], 0, request["x"]), id="zeros"),
        pytest.param(lambda request: np.where(request["mask"], np.nan, request["x"]), id="nan"),
    ],
)
def test_verify_export_rejects_wrong_inpainted_pixels(
    image_run, inpainting_call, monkeypatch, fill
):
    directory = image_run.export_directory
    monkeypatch.setattr(SavedModelSession, "run", lambda _, name, request: {"x": fill(request)})
    with pytest.raises(RuntimeError, match="'x' of the reloaded 'inpaint'"):
        verify_export(directory, image_run.flow.model.layout, [inpainting_call])
