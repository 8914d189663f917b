import pytest

from qitos.testing import FamilyConformance

harness = pytest.importorskip("qitos.harness", reason="families need qitos-models")

NAME = "my-plugin-smollm2"


class TestConformance(FamilyConformance):
    spec = NAME


def test_the_family_is_found_from_a_models_name():
    policy = harness.build_harness_policy(model_name="smollm2:360m")
    assert policy.protocol_id == "react_text_v1"
    assert policy.context_policy.context_window_hint == 8192
