"""The captions of the figures of ``zb3d analyze``. ``{}`` stands for a map's name."""

OVERLAY = (
    "The probability maps over the image. Masks are outlined, excluded pixels are yellow, and the "
    "dashed ellipse is the disk's edge. The legend names the other lines."
)
THRESHOLDS = (
    "The image, the arm probability map, and the arm mask at four percentiles of its non-zero "
    "pixels. Each mask is labelled with its level."
)
ARMS = (
    "The deprojected arm map against azimuth and log radius. A logarithmic spiral is a straight "
    "line here. Each traced ridge is labelled with its pitch angle and error."
)
BAR = (
    "The bar's outline and major axis. Any profiles are the m = 2 Fourier amplitude and phase, and "
    "the isophotes' ellipticity and position angle; the vertical line is the bar's end."
)
ROTATION = "The rotating-disk fit to {}: the data, the model, the residual and the rotation curve."
MAP = (
    "{} by region. The panels are the image, the masks on the map's pixels, each pixel's value "
    "against azimuth, and the map with the masks outlined."
)
CONTRAST = (
    "Each region's contrast with the interarm disk in {}. Bands are 1σ errors, dotted lines are "
    "overall values, and any gray range holds 68% of the first one's for rotated masks."
)
PROFILE = "The {} of each region against deprojected radius. Bands are 1σ errors."
SPECTRA = "The mean spectrum of each region. Bands are 1σ errors."
BPT = (
    "Each region's line ratios, from summed fluxes, with 1σ errors. Star formation lies below the "
    "dashed curve, and AGN above the solid one."
)
