import helpers
import numpy as np

import zb3d
from zb3d import SegmentationMap


def test_agreement_compares_maps_on_different_grids():
    coarse = helpers.make_wcs((50, 50), 0.9, angle=25)
    fine = helpers.make_wcs((150, 160), 0.3)
    spiral = helpers.make_spiral(*helpers.compute_polar(fine, (150, 160)))
    first = SegmentationMap(spiral, None, fine)
    aligned, mirrored = (
        SegmentationMap(
            helpers.make_spiral(*helpers.compute_polar(coarse, (50, 50)), winding=winding),
            None,
            coarse,
        )
        for winding in "ZS"
    )
    assert zb3d.agreement(first, aligned)["dice"][0] > 0.85
    assert zb3d.agreement(first, mirrored)["dice"][0] < 0.3
    assert np.isnan(zb3d.agreement(first, aligned)["dice"][1])
