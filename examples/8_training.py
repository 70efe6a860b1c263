"""
Fine-tuning the network
=======================

Does fine-tuning improve the bundled model's arm maps on your own survey? We train it on labelled
galaxies, and score it on others. This needs the ``model`` extra.

The simulated survey has a PSF FWHM of 2.5 arcsec. So that it runs in seconds, it has only 20
galaxies, and training stops after two epochs. A real run needs hundreds of galaxies.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import zb3d
from zb3d import model

workspace = tempfile.TemporaryDirectory()
directory = Path(workspace.name)
zb3d.simulate.write_sample(directory, 20, psf=2.5)

examples = model.read_examples(directory / "maps", directory / "cutouts")

# %%
# For real labels, download them with ``zb3d fetch gz3d`` and ``zb3d fetch cutouts``, and replace
# the last line. To train the paper's network from random weights, use a GPU, and pass only
# ``recipe="paper"`` to `~zb3d.model.train`::
#
#     examples = model.read_examples("gz3d", "cutouts")
#
# Training
# --------
# The galaxies are split 70/10/20 into training, validation and test sets. If the run is
# interrupted, the same call resumes it. The examples have no labels for the ring map or the
# parameter head, so the fine-tuned network has neither.
options = {"epochs": 2, "batch_size": 7, "learning_rate": 3e-4, "progress": False}
run = model.train(examples, directory / "run", recipe="compact", weights=model.BUNDLED, **options)
run.plot()

# %%
# Evaluation
# ----------
# ``mae`` is the mean absolute error of a map. A useful model is below ``mae_blank``, the error of
# an all-zero map.
print(model.evaluate(run.test, weights=run.weights)["class", "n", "mae", "mae_blank"])

# %%
# Every prediction takes the new ``weights``.
zb3d.predict(zb3d.simulate.galaxy(rng=99, psf=2.5).cutout, weights=run.weights).plot()

# %%
# Result
# ------
# Both models are scored on the same test galaxies, so the error is that of the paired differences.
# Keep the new weights only if the decrease is significant, which a run this short seldom achieves.
bundled, tuned = (
    np.array([model.evaluate([example], weights=weights)["mae"][0] for example in run.test])
    for weights in (model.BUNDLED, run.weights)
)
change = tuned - bundled
print(f"arm map MAE: {bundled.mean():.4f} -> {tuned.mean():.4f}, on {len(change)} galaxies")
print(f"change: {change.mean():+.4f} ± {stats.sem(change):.4f}")
plt.show()
workspace.cleanup()
