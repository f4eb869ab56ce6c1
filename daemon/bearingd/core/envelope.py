"""From a stretch of samples to its envelope spectra, in shaft orders.

A defect rings the structure's resonances each time it strikes, so it shows as a rhythm in the loudness
(the envelope) of some band, rather than as a line of the spectrum itself. Which band can't be known, so
there are several. Each comes from a slice of the windows' FFT, transformed back: Hann windows one hop
apart add up to one, so the slices join into a continuous signal.

Each of the three transforms takes all its rows in one call, already at full length: numpy then does four
rows at a time. The passes between them work in place, and what is spent is freed, to stay in the cache.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from bearingd.core.speed import SPEED_STEP, SpeedRecord
from bearingd.core.windows import BINS, HANN, HOP, WINDOW, Complexes, Floats, cut

Band = tuple[int, int]  # in FFT bins

# The later sets are for a sensor that is fast for its shaft and for a housing's resonances.
WIDE_BANDS = ((0, 256), (256, 512), (512, 768), (768, 1024), (256, 768), (512, 1024), (0, 1024), (0, 1024))
LOW_BANDS = ((0, 128), (128, 256), (256, 384), (384, 512), (256, 512), (512, 1024), (0, 1024), (0, 1024))
OCTAVE_BANDS = ((0, 64), (64, 128), (128, 256), (256, 512), (0, 256), (512, 1024), (0, 1024), (0, 1024))
OCTAVES_FROM_HZ = 36_000
BANDS = len(WIDE_BANDS)
WHOLE_BAND = BANDS - 2  # in every set; the band after it is the same, with its envelope squared

SHAPE_BINS = 32
CHUNK = 64  # windows tapered at a time

_BINS = np.arange(float(BINS))
_STEP_STARTS = np.arange(0, BINS, SHAPE_BINS)
_STEP_MIDDLES = _STEP_STARTS + SHAPE_BINS / 2
_LOBE = np.ones(7, np.float32)  # a tone's main lobe


class Spectra(NamedTuple):
    turns: float
    order_step: float
    bands: tuple[Band, ...]
    depth: Floats  # (BANDS + 1, orders): power of modulation. The last row is the plain spectrum instead
    variance: Floats  # (BANDS,): of each band's loudness against its mean
    fourth_moment: Floats  # (BANDS,): of the same
    energy: Floats  # (points,): the last band's loudness against its mean
    power: Floats  # (BINS,): the mean power spectrum, as a share of the whole
    shape: Floats  # (BINS / SHAPE_BINS,): the same without its tones, summed in steps
    band_power: Floats  # (BANDS,): `power` summed over each band
    band_shares: Floats  # (BANDS,): and `shape`
    rms: float  # of the whole, in the samples' unit


def analyse(samples: Floats, sample_rate_hz: float, speed: SpeedRecord, top_order: float) -> Spectra:
    """The envelopes are sampled fast enough for `top_order`; the spectra go on to 4/3 of it."""
    needed = 2 * top_order * speed.fastest / 60 / (sample_rate_hz / WINDOW)
    points = min(max(1 << int(needed).bit_length(), 32), WINDOW)  # of each window's envelope
    bands = WIDE_BANDS if points >= 256 else LOW_BANDS if sample_rate_hz < OCTAVES_FROM_HZ else OCTAVE_BANDS

    fade = min(256, len(samples) // 24)
    spectra, peak = _window_spectra(samples, fade)
    power = _mean_power(spectra)
    total = float(power.sum())
    power /= total
    # The tapers leave 3/4 of the energy, and the negative frequencies hold half of that.
    rms = peak * (total / len(samples) * 8 / 3) ** 0.5
    gains, shape = _whitening(power)

    keep = slice(fade * points // WINDOW, (len(samples) - fade) * points // WINDOW)
    tiles = _tiles(spectra, gains, bands, points)
    del spectra
    rows = _envelopes(_join(tiles)[:, keep], bands, points)
    del tiles
    if speed.slowest == speed.fastest:
        turns = rows.shape[1] * WINDOW / points / sample_rate_hz * speed.fastest / 60
    else:
        rows, turns = _by_angle(rows, speed.rpm * np.float64(SPEED_STEP / sample_rate_hz / 60), keep, points)
    variance, fourth_moment = _moments(rows[:-1])
    energy = rows[BANDS - 1].copy()  # a view would keep all the rows

    taper, size = _taper(rows.shape[1])
    order_step = len(taper) / size / turns
    depth = _line_power(rows, taper, size, int(4 / 3 * top_order / order_step))
    in_bands = _steps_in(bands) @ np.add.reduceat(power, _STEP_STARTS), _steps_in(bands) @ shape
    return Spectra(
        turns, order_step, bands, depth, variance, fourth_moment, energy, power, shape, *in_bands, rms
    )


def _window_spectra(samples: Floats, fade: int) -> tuple[Complexes, float]:
    """Of the samples over their peak, faded in and out between silences so that two windows cover each."""
    padded = np.zeros((-(-len(samples) // HOP) + 2) * HOP, np.float32)
    signal = np.subtract(samples, samples.sum() / len(samples), out=padded[HOP : HOP + len(samples)])
    peak = float(max(signal.max(), -signal.min(), 1e-30))
    signal *= 1 / peak
    signal[:fade] *= _ramp(fade)
    signal[-fade:] *= _ramp(fade)[::-1]
    windows = cut(padded)
    spectra = np.empty((len(windows), BINS + 1), np.complex64)
    for first in range(0, len(windows), CHUNK):
        chunk = slice(first, first + CHUNK)
        np.fft.rfft(windows[chunk] * HANN, norm="ortho", out=spectra[chunk])  # type: ignore[arg-type]
    return spectra[:, :BINS], peak


@cache
def _ramp(length: int) -> Floats:
    return np.hanning(2 * length)[:length].astype(np.float32)


def _mean_power(spectra: Complexes) -> Floats:
    parts = spectra.view(np.float32)
    squares: Floats = np.einsum("ij,ij->j", parts, parts)
    return squares[::2] + squares[1::2]


def _whitening(power: Floats) -> tuple[Floats, Floats]:
    """Gains for each bin, and the spectrum's broad shape without its tones, in steps of SHAPE_BINS.

    The gains level every tone, so that no gear or inverter owns the envelope of its band, and half (in dB)
    of the broad shape, so that a resonance still leads its band without drowning the rest.
    """
    local = np.correlate(power, _LOBE, "same")  # so that a whole tone gets one gain
    shape = np.sort(local.reshape(-1, SHAPE_BINS))[:, SHAPE_BINS // 2]
    floor = 1e-5 * shape.sum() / len(shape) + 1e-14  # below it is only what filters and rounding left
    shape += floor
    smooth = np.interp(_BINS, _STEP_MIDDLES, shape**0.25)
    return smooth.astype(np.float32) / np.sqrt(local + floor), shape * (SHAPE_BINS / len(_LOBE))


@cache
def _steps_in(bands: tuple[Band, ...]) -> Floats:
    """(BANDS, BINS / SHAPE_BINS): 1 where a step of the shape lies in a band."""
    return np.array([[low <= start < high for start in _STEP_STARTS] for low, high in bands], np.float32)


@cache
def _tiling(bands: tuple[Band, ...], points: int) -> tuple[list[Band], Floats]:
    """The bands cut into tiles of `points` bins at most, and (BANDS, tiles): 1 where a band holds a tile."""
    parts = [{(at, min(at + points, high)) for at in range(low, high, points)} for low, high in bands]
    tiles = sorted(set[Band]().union(*parts))
    return tiles, np.array([[tile in part for tile in tiles] for part in parts], np.float32)


def _tiles(spectra: Complexes, gains: Floats, bands: tuple[Band, ...], points: int) -> Complexes:
    """(tiles + 1, windows, points): each tile's whitened bins, and last the lowest bins as they are."""
    edges, _ = _tiling(bands, points)
    tiles = np.zeros((len(edges) + 1, len(spectra), points), np.complex64)
    tiles[-1, :, : points // 2] = spectra[:, : points // 2]
    factors = gains.astype(np.complex64)
    for tile, (low, high) in zip(tiles, edges, strict=False):
        np.multiply(spectra[:, low:high], factors[low:high], out=tile[:, : high - low])
    return tiles


def _join(tiles: Complexes) -> Complexes:
    """(tiles, time). It overwrites `tiles`. Each starts on an even bin, so its phase joins too."""
    np.fft.ifft(tiles, norm="ortho", out=tiles)  # type: ignore[arg-type]
    half = tiles.shape[-1] // 2
    return (tiles[:, :-1, half:] + tiles[:, 1:, :half]).reshape(len(tiles), -1)


def _envelopes(tiles: Complexes, bands: tuple[Band, ...], points: int) -> Floats:
    """(BANDS + 1, time): each band's loudness against its mean, and then the plain signal."""
    rows = np.empty((BANDS + 1, tiles.shape[1]), np.float32)
    envelopes, energies = rows[:-1], np.abs(tiles[:-1])
    # A band's squared envelope is the sum of its tiles'.
    np.matmul(_tiling(bands, points)[1], np.square(energies, out=energies), out=envelopes)
    # Knocks own a squared envelope, but so do the spells of a ball fault: the last band alone stays squared.
    np.sqrt(envelopes[:-1], out=envelopes[:-1])
    envelopes *= (rows.shape[1] / np.einsum("ij->i", envelopes))[:, None]
    envelopes -= 1
    rows[-1] = tiles[-1].real
    return rows


def _by_angle(rows: Floats, travel: np.ndarray, keep: slice, points: int) -> tuple[Floats, float]:
    """The rows in even steps of shaft angle, and their turns. `travel`: turns in each SPEED_STEP."""
    step = SPEED_STEP * points / WINDOW  # in points
    angle = np.append(0, np.cumsum(travel))
    at = np.arange(len(angle)) * step - keep.start
    first, last = np.interp([0, rows.shape[1]], at, angle)
    where = np.interp(np.linspace(first, last, rows.shape[1], endpoint=False), angle, at)
    left = np.minimum(where.astype(np.intp), rows.shape[1] - 2)
    resampled, rise = rows.take(left, axis=1), rows.take(left + 1, axis=1)
    rise -= resampled
    rise *= (where - left).astype(np.float32)
    resampled += rise
    return resampled, float(last - first)


def _moments(envelopes: Floats) -> tuple[Floats, Floats]:
    squares, count = np.square(envelopes), envelopes.shape[1]
    return np.vecdot(envelopes, envelopes) / count, np.vecdot(squares, squares) / count


@lru_cache(maxsize=16)
def _taper(count: int) -> tuple[Floats, int]:
    """For rows of that length, with a quick FFT length about twice it: no line falls between two bins."""
    octave = 1 << (count.bit_length() - 2)
    size = next(size for size in (4 * octave, 5 * octave, 6 * octave, 8 * octave) if size >= 1.9 * count)
    taper = np.sin(np.linspace(0, np.pi, count, dtype=np.float32))
    taper *= 2 * size**0.5 / taper.sum()  # so that a modulation of depth d gives a line of d squared
    return taper, size


def _line_power(rows: Floats, taper: Floats, size: int, lines: int) -> Floats:
    filled = np.zeros((len(rows), size), np.float32)
    np.multiply(rows, taper, out=filled[:, : len(taper)])
    magnitudes: Floats = np.abs(np.fft.rfft(filled, norm="ortho")[:, :lines])
    return np.square(magnitudes, out=magnitudes)
