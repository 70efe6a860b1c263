"""The maps of a rotation model: its velocity, the residual, and the streaming velocity."""

from functools import cached_property

import numpy as np

from zb3d.analysis.kinematics.field import VELOCITY_UNIT, VelocityField
from zb3d.analysis.kinematics.model import ELONGATION, GEOMETRY, RotatingDisk
from zb3d.analysis.kinematics.solver import Solution
from zb3d.maps.metadata import MapKind
from zb3d.maps.skymap import SkyMap

__all__ = ["ModelMaps", "build_velocity_map"]

#: A residual is a failed line fit, and not streaming, beyond both this many sigmas and these km/s.
_OUTLIER_SIGMAS, _OUTLIER_VELOCITY = 6.0, 80.0
#: The floor of |cos(azimuth)|. It keeps values on the minor axis finite; their weight is zero.
_MIN_COSINE = 1e-3
#: The limits of a variant's factor in 1 / sin(i), whose linear error diverges when face-on.
_SCALE_RANGE = (0.1, 10)
#: The fraction of the noise covariance that variants keep, so that theirs is positive definite.
_REGULARIZATION = 1e-4


def build_velocity_map(
    velocity: SkyMap, values: np.ndarray, suffix: str, error: np.ndarray | None = None
) -> SkyMap:
    """Return ``values`` in km/s as a map named after ``velocity``, with a ``suffix``."""
    name = f"{velocity.meta.get('quantity', velocity.name)} {suffix}"
    skymap = velocity.with_data(
        values, unit=VELOCITY_UNIT, uncertainty=error, name=name, kind=MapKind.VELOCITY
    )
    skymap.meta["rotation_free"] = suffix != "model"
    return skymap


class ModelMaps:
    """A solution on its map's pixels. ``projection`` converts speeds in the plane to the map's."""

    def __init__(self, field: VelocityField, solution: Solution, projection: float) -> None:
        self._field, self._solution, self._projection = field, solution, projection

    def _observe_model(self, model: RotatingDisk) -> np.ndarray:
        return self._field.observe_pixels(model.compute_velocity(self._field.pixel_beam.offsets))

    def _build_map(self, values: np.ndarray, suffix: str, error: np.ndarray | None) -> SkyMap:
        field = self._field
        errors = None if error is None or field.skymap.error is None else field.build_image(error)
        return build_velocity_map(field.skymap, field.build_image(values), suffix, errors)

    @cached_property
    def _residuals(self) -> np.ndarray:
        return self._field.velocity - self._observe_model(self._solution.model)

    @cached_property
    def _cosine(self) -> np.ndarray:
        major, _, radius = self._solution.model.deproject_offsets(self._field.pixel_beam.offsets)
        cosine = self._field.observe_pixels(major / radius)
        return np.copysign(np.maximum(abs(cosine), _MIN_COSINE), cosine)

    def build_model(self) -> SkyMap:
        """Return the smeared line-of-sight velocity."""
        return self._build_map(self._field.velocity - self._residuals, "model", None)

    def build_residual(self) -> SkyMap:
        """Return the data minus the model."""
        residual = self._build_map(self._residuals, "residual", np.sqrt(self._field.variance))
        return SkyMap(residual, weights=self._field.skymap.weights, meta=residual.meta)

    def build_streaming(self, residuals: np.ndarray | None = None) -> SkyMap:
        """Return the residuals divided by sin(i) cos(azimuth), with least-squares weights."""
        field, factor = self._field, self._projection * self._cosine
        variance = field.variance + self._solution.scatter**2
        threshold = np.maximum(_OUTLIER_SIGMAS * np.sqrt(variance), _OUTLIER_VELOCITY)
        values = (self._residuals if residuals is None else residuals) / factor
        values[abs(self._residuals) > threshold] = np.nan
        skymap = self._build_map(values, "streaming", np.sqrt(field.variance) / abs(factor))
        weights = field.build_image(self._cosine**2 * np.median(variance) / variance)
        weight_map = SkyMap(weights, skymap.grid, meta={"name": "cos(azimuth)^2 / variance"})
        return SkyMap(skymap, weights=weight_map, meta=skymap.meta)

    def observe_streaming(self, speed: np.ndarray) -> SkyMap:
        """Return the streaming map that an image of the intrinsic tangential ``speed`` gives."""
        field = self._field
        major, _, radius = self._solution.model.deproject_offsets(field.pixel_beam.offsets)
        velocity = self._projection * field.crop_to_beam_grid(speed) * major / radius
        return self.build_streaming(field.observe_pixels(velocity))

    @cached_property
    def variants(self) -> list[SkyMap]:
        """The streaming map for independent one-sigma changes of the geometry."""
        model, solution = self._solution.model, self._solution
        # The fit removes noise from the residuals, so that part of its error adds none to theirs.
        covariance = solution.covariance - (1 - _REGULARIZATION) * solution.noise_covariance
        factor = np.linalg.cholesky(covariance[GEOMETRY, GEOMETRY])
        steps = np.linalg.solve(factor, covariance[GEOMETRY])
        models = (model._replace(parameters=model.parameters + step) for step in steps)
        # d ln(sin i) / d elongation is cot(i)**2.
        scales = np.exp((1 - model.sin_inclination**-2) * steps[:, ELONGATION]).clip(*_SCALE_RANGE)
        return [
            self.build_streaming(scale * (self._field.velocity - self._observe_model(variant)))
            for scale, variant in zip(scales, models, strict=True)
        ]
