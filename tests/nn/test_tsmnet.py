import numpy as np
import pytest
import scipy.ndimage

from examples import tsmnet


@pytest.mark.parametrize(("time", "taps"), [(70, 25), (64, 5)])
def test_its_filters_are_convolutions(time, taps, rng):
    eeg, temporal, spatial = (rng.normal(size=s) for s in [(2, 3, time), (taps, 4), (4, 3, 5)])
    bands = [scipy.ndimage.correlate1d(eeg, weights, mode="mirror") for weights in temporal.T]
    expected = np.einsum("fnct,fco->nto", bands, spatial)
    np.testing.assert_allclose(tsmnet.filtered(eeg, temporal, spatial), expected, atol=1e-3)


def test_it_learns_and_adapts_to_a_new_session():
    assert tsmnet.main() > 0.9
