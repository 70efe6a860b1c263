import numpy as np
from matplotlib.figure import Figure

import zb3d
from zb3d import plotting


def test_plot_sweep_plots_value_column(galaxy):
    table = zb3d.threshold_sweep(galaxy.segmentation, lambda masks: masks.spiral.sum())
    np.testing.assert_array_equal(
        plotting.plot_sweep(table, ax=Figure()).lines[0].get_ydata(), table["value"]
    )


def test_plot_contrast_draws_profile_and_overall_value_of_each_region(galaxy):
    arguments = galaxy.ifu["Halpha"], galaxy.segmentation.threshold(), galaxy.disk
    contrasts = [zb3d.arm_contrast(*arguments, region=region) for region in ("arm", "center")]
    ax = plotting.plot_contrast(*contrasts, ax=Figure())
    assert {"arm", "center"} <= {line.get_label() for line in ax.lines}
    levels = [line.get_ydata()[0] for line in ax.lines if line.get_label().startswith("overall")]
    assert levels == [contrast.value.value for contrast in contrasts]
