import pytest

from cassim.model.forecasters.registry import options_for
from cassim.pipeline.storage.migrations import upgrade_options

DEFAULTS = {"hidden": 32, "learning_rate": 0.003, "l2": 1e-5, "batch_size": 32}


@pytest.mark.parametrize("model", ["cassim-plus", "cassim", "ridge", "boosted-trees", "casflow", "deephawkes"])
def test_the_old_defaults_become_the_models_own(model):
    options, changed = upgrade_options(model, DEFAULTS)
    assert options_for(model, **options) == options_for(model) and not changed


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("cassim", {"hidden": 16, "learning_rate": 0.006, "batch_size": 8}),
        ("cassim-plus", {"hidden": 16, "learning_rate": 0.0102, "batch_size": 8}),
        ("deephawkes", {"hidden": 32, "user_width": 25, "learning_rate": 0.01}),
        ("boosted-trees", {"leaves": 4, "adopter_leaves": 12, "learning_rate": 0.06, "adopter_learning_rate": 0.12}),
    ],
)
def test_a_changed_setting_becomes_the_values_that_it_gave(model, expected):
    options, changed = upgrade_options(model, DEFAULTS | {"hidden": 16, "learning_rate": 0.006, "batch_size": 8})
    assert changed == pytest.approx(expected) and changed.items() <= options.items()
