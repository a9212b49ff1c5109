import pytest
import torch

from camn import Reporter
from camn.training.checkpoint import Checkpoint
from camn.training.run import train
from tests import tiny


class Interrupted(Reporter):
    def say(self, message):
        if message.startswith("Detail epoch 1/"):
            raise KeyboardInterrupt


def test_a_tiled_run_with_fine_tuning_resumes_exactly_in_the_detail_stage(wires, tmp_path):
    recipe = tiny.FINE_RECIPE.model_copy(update={"epochs": 2, "views": 1, "fine_tune": 1})
    home = tiny.make_home(tmp_path)
    unbroken = Checkpoint.load(train(wires, "unbroken", recipe, home))
    with pytest.raises(KeyboardInterrupt):
        train(wires, "broken", recipe, home, reporter=Interrupted())
    resumed = Checkpoint.load(train(wires, "broken", recipe, home))
    assert [each["epoch"] for each in resumed.history] == [1, 2, 3, 4, 5]
    torch.testing.assert_close(
        resumed.detail["weights"], unbroken.detail["weights"], rtol=0, atol=0
    )


def test_the_manifest_has_what_was_given_and_what_was_chosen(fine):
    assert dict(fine.manifest.resolution) == {
        "size": 160, "tile": 112, "detail": True, "picture_side": 166, "keeps_scale": True,
    }  # fmt: skip
