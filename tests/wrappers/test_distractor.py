import numpy as np

from tests.support import PUT, shifted
from vlashift import registry


def test_more_severity_adds_more_and_the_rest_stays_where_it_was(base):
    crowded = registry.make(PUT, cameras=[], renderer="fast")
    counts = []
    base.reset(seed=3)
    for severity in (0, 0.25, 0.5):
        assert not shifted(crowded, f"distractor@{severity}").reset(seed=3)[1]["invalid"]
        extras = crowded.scene.things.keys() - base.scene.things.keys()
        assert all(crowded.scene.masks()[name].any() for name in extras)
        counts.append(len(extras))
        for name in base.scene.things:
            np.testing.assert_allclose(crowded.scene.position(name), base.scene.position(name), atol=1e-4)
    assert counts == [0, 1, 2]
