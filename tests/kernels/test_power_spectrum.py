"""The azimuthally averaged power spectrum."""

import numpy as np
import pytest
from numpy import fft
from scipy import ndimage

from zb3d.kernels.power_spectrum import PowerSpectrum

TO_PIXELS = np.array([[0.9, 0.3], [-0.4, 0.5]])


def compute_expected_variance(image, weights):
    frequency = np.tensordot(TO_PIXELS.T, np.meshgrid(*map(fft.fftfreq, image.shape[::-1])), 1)
    bin_width = 2 * np.linalg.norm(TO_PIXELS, 2) / max(image.shape)
    labels = np.rint(np.hypot(*frequency) / bin_width).astype(int)
    spectrum = ndimage.mean(np.abs(fft.fft2(image)) ** 2, labels, labels) / image.size
    return (spectrum * np.abs(fft.fft2(weights)) ** 2).mean()


@pytest.mark.parametrize("shape", [(1, 1), (1, 8), (9, 15), (21, 7)])
def test_variance_matches_full_transform(shape):
    image, weights = np.random.default_rng(0).normal(size=(2, *shape))
    spectrum = PowerSpectrum(np.asfortranarray(fft.rfft2(image)), shape[1], TO_PIXELS, image.size)
    expected = compute_expected_variance(image, weights)
    assert spectrum.compute_variance(fft.rfft2(weights)) == pytest.approx(expected, rel=1e-5)


def test_band_powers_give_variance_and_wavenumber_of_plane_wave():
    image = np.tile(np.cos(np.arange(32) * np.pi / 4), (32, 1))
    spectrum = PowerSpectrum(fft.rfft2(image), 32, np.eye(2), image.size)
    wavenumbers, powers = spectrum.compute_band_powers()
    assert powers.sum() == pytest.approx(image.var(), rel=1e-5)
    assert wavenumbers[powers.argmax()] == pytest.approx(np.pi / 4)


@pytest.mark.parametrize(("amplitude", "is_subtracted"), [(0, False), (9, True)])
def test_only_significant_pattern_is_subtracted(amplitude, is_subtracted):
    noise, pattern, weights = np.random.default_rng(0).normal(size=(3, 31, 25))
    convolved = fft.ifft2(ndimage.fourier_gaussian(fft.fft2(pattern), 0.8)).real
    image = noise + amplitude * convolved
    spectrum = PowerSpectrum(fft.rfft2(image), 25, TO_PIXELS, image.size)
    spectrum.subtract_pattern(fft.rfft2(pattern), 0.8, 3)
    projection = np.vdot(image, convolved)
    shrinkage = 1 - 9 * compute_expected_variance(image, convolved) / projection**2
    assert (shrinkage > 0) == is_subtracted
    image -= max(shrinkage, 0) * projection / np.vdot(convolved, convolved) * convolved
    expected = compute_expected_variance(image, weights)
    assert spectrum.compute_variance(fft.rfft2(weights)) == pytest.approx(expected, rel=1e-5)


def test_invalid_arguments_are_rejected_and_nan_propagates():
    transform = np.ones((4, 3), complex)
    for scale in (0, np.nan, np.inf):
        with pytest.raises(ValueError, match="to_pixels must be finite and non-zero"):
            PowerSpectrum(transform, 4, scale * TO_PIXELS, 1)
    for array, width in ((transform, 8), (transform[:0], 4), (transform[:, :1], 0)):
        with pytest.raises(ValueError, match="transform must have"):
            PowerSpectrum(array, width, TO_PIXELS, 1)
    spectrum = PowerSpectrum(np.nan * transform, 4, TO_PIXELS, 1)
    assert np.isnan(spectrum.compute_variance(transform))
    with pytest.raises(ValueError, match="transform must have shape"):
        spectrum.compute_variance(transform.T)
