"""Ring maps for real galaxies that a catalogue classifies as ringed."""

import math

import torch
from real import STORED_SIZE
from torch import Tensor
from torch.nn import functional
from visibility import MAX_ARM_LABEL

#: The range of geometric mean radii in pixels, their number, and the samples on each ellipse.
MIN_RADIUS, MAX_RADIUS, RADIUS_COUNT, AZIMUTH_COUNT = 9, 130, 44, 40
#: The largest component of an elongation, and the number of values of each component.
MAX_ELONGATION, ELONGATION_COUNT = 1.4, 29
#: The weight of any ridge as evidence, relative to that of a predicted ring.
RIDGE_EVIDENCE = 0.3
#: The standard deviation of the band around the ellipse: in pixels, and relative to its radius.
BAND_SIGMA, RELATIVE_BAND_SIGMA = 2.5, 0.07
#: A ring is labelled only if the mean square root of the evidence on its ellipse reaches this,
#: for a peak of 1.
MIN_SCORE = 0.55


def _stretch_positions(positions: Tensor, elongation: Tensor) -> Tensor:
    """Map the unit circle to an ellipse of the same area and of this elongation."""
    half = elongation.abs() / 2
    return half.cosh() * positions + half.sinh() * elongation.sgn() * positions.conj()


def label_ring(ridges: Tensor, ring: Tensor) -> Tensor | None:
    """Return one galaxy's ring map, or None if no centered ellipse fits the predicted maps."""
    device, evidence = ring.device, ring + RIDGE_EVIDENCE * ridges
    evidence = evidence / evidence.max()
    components = torch.linspace(-MAX_ELONGATION, MAX_ELONGATION, ELONGATION_COUNT, device=device)
    elongations = (components + 1j * components[:, None]).flatten()
    radii = torch.logspace(
        math.log10(MIN_RADIUS), math.log10(MAX_RADIUS), RADIUS_COUNT, device=device
    )
    circle = torch.exp(1j * math.tau / AZIMUTH_COUNT * torch.arange(AZIMUTH_COUNT, device=device))
    ellipses = radii[:, None, None] * _stretch_positions(circle, elongations[:, None])
    grid = torch.view_as_real(ellipses.flatten(0, 1))[None] / (STORED_SIZE / 2)
    samples = functional.grid_sample(evidence[None, None], grid, align_corners=False)[0, 0]
    # The square root favors a closed ring over one bright arc.
    score, index = samples.sqrt().mean(dim=1).max(dim=0)
    if score < MIN_SCORE:
        return None
    radius, elongation = radii[index // len(elongations)], elongations[index % len(elongations)]
    axis = torch.arange(STORED_SIZE, device=device) - (STORED_SIZE - 1) / 2
    distance = _stretch_positions(axis + 1j * axis[:, None], -elongation).abs() - radius
    band = torch.exp(-0.5 * (distance / (BAND_SIGMA + RELATIVE_BAND_SIGMA * radius)) ** 2)
    fitted = MAX_ARM_LABEL * band * (evidence / samples[index].quantile(0.6)).clamp(max=1)
    # The predicted map keeps a second ring.
    return fitted.maximum(ring * (ring > ridges / 2))
