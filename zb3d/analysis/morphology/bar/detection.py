"""The decision whether a galaxy has a bar, from its segmentation map and its image together."""

import math
from typing import NamedTuple

from scipy import special

from zb3d.segmentation.structure import MIN_PROBABILITY, StructureEstimate
from zb3d.segmentation.threshold import MIN_PEAK, has_feature

__all__ = ["Detection", "compute_logit", "detect_bar"]

#: Empirical; a map's score is clipped this far from 0 and 1, so that the image always counts.
_SCORE_MARGIN = 0.01
#: The evidence that a bar needs without a map: a tenth of EFIGI's unbarred galaxies reach it.
_MIN_EVIDENCE = 1.0


def compute_logit(score: float) -> float:
    """Return the log odds of a map's peak or of the network's bar probability."""
    return float(special.logit(min(max(score, _SCORE_MARGIN), 1 - _SCORE_MARGIN)))


class LogisticModel(NamedTuple):
    """The coefficients that combine a map's score with the image's evidence."""

    score_weight: float
    evidence_weight: float
    intercept: float

    def compute_log_odds(self, score: float, evidence: float) -> float:
        """Return the log odds of a bar."""
        log_odds = self.score_weight * compute_logit(score) + self.evidence_weight * evidence
        return log_odds + self.intercept


#: Fitted to EFIGI's bar classes, for the network's bar probability and for the bar map's peak.
#: Each intercept is lowered until under a tenth of the unbarred galaxies get a bar.
NETWORK_MODEL = LogisticModel(0.9, 0.43, -0.15)
PEAK_MODEL = LogisticModel(0.7, 0.58, 0.7)


class Detection(NamedTuple):
    """Whether there is a bar, and its probability, which is NaN without the network's."""

    has_bar: bool
    probability: float = math.nan


def detect_bar(
    peak: float, structure: StructureEstimate | None, evidence: float, min_peak: float
) -> Detection:
    """Combine the sources. ``peak`` is NaN without a map, and ``evidence`` without an image."""
    if math.isnan(peak):
        return Detection(evidence >= _MIN_EVIDENCE)
    # A min_peak above the default is a selection criterion, which no other evidence overrides.
    is_allowed = has_feature(peak, min_peak) or min_peak <= MIN_PEAK
    if structure is not None:
        probability = structure.bar_probability
        if not math.isnan(evidence):
            log_odds = NETWORK_MODEL.compute_log_odds(probability, evidence)
            probability = float(special.expit(log_odds))
        return Detection(is_allowed and probability >= MIN_PROBABILITY, probability)
    if math.isnan(evidence):
        return Detection(bool(has_feature(peak, min_peak)))
    # A min_peak below the default declares that the map's scale is lower by that much.
    offset = compute_logit(MIN_PEAK) - compute_logit(min(min_peak, MIN_PEAK))
    log_odds = PEAK_MODEL.compute_log_odds(peak, evidence) + PEAK_MODEL.score_weight * offset
    return Detection(is_allowed and log_odds >= 0)
