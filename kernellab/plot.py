"""Charts of any lab's results, and pictures of arrays. Each function gives a matplotlib figure."""

from kernellab.report.charts.arrays import errors, images, layouts, numbers, shuffles
from kernellab.report.charts.speed import bandwidth, configs, ladder, roofline, scaling
from kernellab.report.charts.tiles import lanes, stages
from kernellab.report.charts.traces import accesses, owners, phases

__all__ = [
    "accesses",
    "bandwidth",
    "configs",
    "errors",
    "images",
    "ladder",
    "lanes",
    "layouts",
    "numbers",
    "owners",
    "phases",
    "roofline",
    "scaling",
    "shuffles",
    "stages",
]
