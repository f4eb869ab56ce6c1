"""The band limit, which is the first layer of every network.

The top of the band shows how a signal was sampled, not the bearing: in CWRU only the healthy recordings
pass through a resampler, and its edge would give them away. As a layer, the limit holds in the daemon too.
"""

import torch
from torch import Tensor, nn

from bearingd.core.familiarity import BAND_BINS, BANDS
from bearingd.core.windows import BINS, Preprocessing

KEPT_BINS = BANDS * BAND_BINS
STOP = KEPT_BINS / BINS  # of the Nyquist frequency: 5250 Hz
TRANSITION = 0.1
ATTENUATION_DB = 80


class LowBins(nn.Module):
    """Takes the level out as well, which depends on the sensor's unit and mounting."""

    def forward(self, log_spectra: Tensor) -> Tensor:
        kept = log_spectra[:, :KEPT_BINS]
        return kept - kept.mean(1, keepdim=True)


class LowPass(nn.Module):
    """A fixed FIR filter. It doesn't pad, since a padded edge is a step, and a step fills the band."""

    taps: Tensor

    def __init__(self) -> None:
        from scipy.signal import firwin, kaiserord  # a second that a model of the spectrum is spared

        super().__init__()
        count, beta = kaiserord(ATTENUATION_DB, TRANSITION)
        taps = firwin(count, STOP - TRANSITION / 2, window=("kaiser", beta))
        self.register_buffer("taps", torch.tensor(taps, dtype=torch.float32).view(1, 1, -1))

    def forward(self, waveforms: Tensor) -> Tensor:
        return torch.conv1d(waveforms.unsqueeze(1), self.taps).squeeze(1)


def band_limit(preprocessing: Preprocessing) -> nn.Module:
    return LowBins() if preprocessing is Preprocessing.LOG_SPECTRUM else LowPass()
