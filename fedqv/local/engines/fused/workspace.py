"""What training keeps between the layers of one sample."""

import numpy as np

from fedqv.local.engines.fused.layout import (
    CHANNELS1,
    CHANNELS2,
    HIDDEN,
    PADDED_HIDDEN,
    POOLED1,
    SIDE,
    TAPS,
    floats,
    record,
)
from fedqv.local.engines.fused.vectors import LANES

PADDED_SIDE = 32
PADDED_TAPS = 8
WORDS = 3

WORKSPACE = record(
    # The first convolution. Lanes are its output channels.
    filters1=floats(8, TAPS, LANES),  # (point, tap)
    filter_sums=floats(LANES),
    background=floats(1),  # The value of the image's first pixel.
    image=floats(SIDE, PADDED_SIDE),  # Less the background.
    inked=floats(2, 2, POOLED1 // 2, POOLED1 // 2),  # Like `phases`: above zero where a window sees any ink.
    band=floats(8, PADDED_SIDE),  # (point, column): eight image rows, transformed.
    pooled=floats(POOLED1, POOLED1, LANES),
    winners1=(np.uint32, (POOLED1 * POOLED1, LANES)),  # Where in `image` each winner's patch starts.
    active1=(np.int64, (CHANNELS1, WORDS)),  # In the order of `phases`: a bit for each window to visit going back.
    pooled_gradient=floats(POOLED1, POOLED1, LANES),
    ink_gradient=floats(CHANNELS1, TAPS, PADDED_TAPS),  # The ink's part of the filters' gradient, over the batch.
    background_gradient=floats(LANES),  # The background's part, which is the same for every tap.
    # The second convolution. Lanes are its 4×4 pooling windows, and a slot is a place in `channels`.
    filters2=floats(CHANNELS2 + 1, 6, 6, CHANNELS1),  # (output, point, point, input); a spare one for the last store.
    halfway=floats(6, TAPS, LANES),  # Between a transform's two axes.
    phases=floats(CHANNELS1, 2, 2, POOLED1 // 2, POOLED1 // 2),  # `pooled`, by channel and parity of row and column.
    staging=floats(LANES, LANES),
    points=floats(CHANNELS2, 6, 6, LANES),  # By input channel at first, then by slot.
    features=floats(CHANNELS2, LANES),
    winners2=(np.uint32, (CHANNELS2, LANES)),  # Where in `pooled` each winner's patch starts.
    feature_gradient=floats(CHANNELS2, LANES),
    # The dense layers.
    hidden=floats(PADDED_HIDDEN // LANES, LANES),
    hidden_gradient=floats(PADDED_HIDDEN // LANES, LANES),
    # What dropout keeps.
    channels=(np.uint32, (CHANNELS2,)),
    units=(np.uint32, (HIDDEN,)),
)
