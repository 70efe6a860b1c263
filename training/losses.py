"""The losses on the maps and on the whole-galaxy parameters."""

import torch
from heads import HEAD_COUNT
from torch import Tensor
from torch.nn import functional

from examples import PRESENCE_LEVELS, Examples
from zb3d.model.parameter_head import Parameters
from zb3d.model.trainer import compute_shape_loss

#: Empirical; the weights of the bar, ring and shape losses, relative to that of the ridges.
BAR_WEIGHT, RING_WEIGHT, SHAPE_WEIGHT = 5.0, 0.1, 0.04
#: A ring's fraction of a ridge falls to zero as the ridge's label falls below this.
MIN_RIDGE = 0.15
#: The vote fraction that a target map must exceed to enter the shape loss.
MIN_SHAPE_PEAK = 0.25
#: Empirical; the weights of the losses on the parameters.
PRESENCE_WEIGHT, COUNT_WEIGHT, REGRESSION_WEIGHT, CURVATURE_WEIGHT = 0.1, 0.07, 0.015, 0.01
#: Empirical; the weight of a student's mean absolute difference from its teacher's parameters.
DISTILLED_PARAMETER_WEIGHT = 0.08
#: The probability that a real galaxy's class is wrong, which keeps memorized logits finite.
LABEL_SMOOTHING = 0.02
#: The difference between the logits of consecutive presence levels.
LEVEL_SPACING = 1.8
#: The weight of a model-labelled continuous target, and of a simulation's presence targets.
MODEL_LABEL_WEIGHT, SIMULATED_PRESENCE_WEIGHT = 0.5, 0.5


def compute_loss(logits: Tensor, parameters: Parameters, examples: Examples) -> Tensor:
    ring_loss = compute_ring_loss(logits[:, -1], logits[:, 0].detach().sigmoid(), examples)
    return (
        compute_map_loss(logits[:, :-1], examples)
        + ring_loss
        + compute_parameter_loss(parameters, examples)
    )


def compute_distillation_loss(
    student: tuple[Tensor, Parameters], teacher: tuple[Tensor, Parameters]
) -> Tensor:
    """Return the divergence of the student's maps and parameters from the teacher's."""
    (logits, parameters), targets = student, teacher[0].detach().sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    ridge_entropy, bar_entropy = entropy[:, :-1].unflatten(1, (HEAD_COUNT, 2)).mean((0, 1, 3, 4))
    ring_entropy = (entropy[:, -1] * targets[:, 0]).sum() / targets[:, 0].sum().clamp(min=1)
    columns, target_columns = (torch.cat(values, dim=1) for values in (parameters, teacher[1]))
    distance = functional.smooth_l1_loss(columns, target_columns.detach(), beta=0.1)
    return (
        0.5 * (ridge_entropy + BAR_WEIGHT * bar_entropy + RING_WEIGHT * ring_entropy)
        + DISTILLED_PARAMETER_WEIGHT * distance
    )


def compute_map_loss(logits: Tensor, examples: Examples) -> Tensor:
    """Return the loss of each head's ridge and bar maps."""
    targets = examples.maps[:, :2].repeat(1, HEAD_COUNT, 1, 1)
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    entropy = entropy.mean(dim=(2, 3)) * logits.new_tensor([1, BAR_WEIGHT] * HEAD_COUNT)
    shape_loss = compute_shape_loss(logits.sigmoid(), targets, (MIN_SHAPE_PEAK,) * logits.shape[1])
    return (
        0.5
        * ((entropy + SHAPE_WEIGHT * shape_loss) * examples.map_weights[:, :-1]).sum(dim=1).mean()
    )


def compute_ring_loss(logits: Tensor, predicted_ridges: Tensor, examples: Examples) -> Tensor:
    """Return the cross-entropy of the ring fraction, which is defined only on ridges."""
    ridges, _, rings = examples.maps.unbind(dim=1)
    fractions = rings / ridges.maximum(rings).clamp(min=MIN_RIDGE)
    entropy = functional.binary_cross_entropy_with_logits(logits, fractions, reduction="none")
    weights = predicted_ridges.maximum(rings)
    entropy = (entropy * weights).sum(dim=(1, 2)) / (weights.sum(dim=(1, 2)) + 1)
    # Each ring is rare, and it matters more than the same area of an arm.
    has_ring = rings.amax(dim=(1, 2)) > MIN_SHAPE_PEAK
    return RING_WEIGHT * (entropy * examples.map_weights[:, -1] * (1 + 2 * has_ring)).mean()


def compute_parameter_loss(parameters: Parameters, examples: Examples) -> Tensor:
    is_simulated, presence = examples.is_simulated, examples.presence
    # This is ordinal regression: one logit per feature, with an offset for each level.
    offsets = LEVEL_SPACING * torch.arange(len(PRESENCE_LEVELS), device=presence.device)
    logits = parameters.presence_logits[..., None] - offsets
    smoothing = LABEL_SMOOTHING * (1 - is_simulated).view(-1, 1, 1)
    targets = smoothing + (1 - 2 * smoothing) * presence.nan_to_num()
    entropy = (functional.softplus(logits) - logits * targets) * presence.isfinite()
    presence_loss = entropy.mean(dim=(1, 2)) * (1 - (1 - SIMULATED_PRESENCE_WEIGHT) * is_simulated)
    log_probabilities = parameters.arm_count_logits.log_softmax(dim=1)
    count_loss = -(examples.arm_count_probabilities.nan_to_num() * log_probabilities).sum(dim=1)
    regression_loss = sum(
        _compute_laplace_loss(getattr(parameters, name), getattr(examples, name), is_simulated)
        for name in ("log_pitch", "elongation", "log_bar_radius")
    )
    loss = (
        PRESENCE_WEIGHT * presence_loss
        + COUNT_WEIGHT * count_loss
        + REGRESSION_WEIGHT * regression_loss
    )
    # A correlation leaves the scale of the pitch angle to the simulations.
    correlation = _compute_correlation(parameters.log_pitch[:, 0], examples.curvature)
    return loss.mean() + CURVATURE_WEIGHT * correlation


def _compute_laplace_loss(prediction: Tensor, target: Tensor, is_simulated: Tensor) -> Tensor:
    """Return the negative log-likelihood. Only simulations train the predicted error."""
    distance = ((prediction[:, :-1] - target.nan_to_num()).square().sum(dim=1) + 1e-6).sqrt()
    log_scale = prediction[:, -1].clamp(min=-4.5)
    log_scale = torch.where(is_simulated > 0, log_scale, log_scale.detach())
    loss = distance * (-log_scale).exp() + target.shape[1] * log_scale
    return (
        loss
        * target[:, 0].isfinite()
        * (MODEL_LABEL_WEIGHT + (1 - MODEL_LABEL_WEIGHT) * is_simulated)
    )


def _compute_correlation(values: Tensor, target: Tensor) -> Tensor:
    """Return Pearson's coefficient over the rows at which ``target`` is finite, or 0."""
    weights = target.isfinite() / target.isfinite().sum().clamp(min=1)
    first, second = (x - (x * weights).sum() for x in (values, target.nan_to_num()))
    variances = [(x * x * weights).sum() + 1e-3 for x in (first, second)]
    return (first * second * weights).sum() / (variances[0] * variances[1]).sqrt()
