import numpy as np
import pytest
from PIL import Image

from spdjax.data import patches, shots
from spdjax.data.sources import Source
from spdjax.data.video import Video
from spdjax.features import Extractor, cache


@pytest.fixture
def extractor(tiny_network, tmp_path, monkeypatch):
    monkeypatch.setenv("SPDJAX_CACHE", str(tmp_path / "cache"))
    return Extractor.of(tiny_network, patches=12)


@pytest.fixture
def shown(monkeypatch):
    """The number of frames in each call of the network."""
    calls, call = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda e, x: calls.append(len(x)) or call(e, x))
    return calls


def drifting(count, seed=0):
    """Smooth, bright frames that move to the left."""
    noise = np.random.default_rng(seed).integers(60, 255, (6, 9 + count // 8, 3), np.uint8)
    strip = np.asarray(Image.fromarray(noise).resize((8 * noise.shape[1], 48)))
    return np.stack([strip[:, place : place + 64] for place in range(count)])


def read(path, extractor, *start, **options):
    return list(patches.chunks(Source(path, [str(path)]), extractor, *start, **options))


def tokens(chunks):
    return np.concatenate([chunk.patches for chunk in chunks]).astype(float)


def test_a_clip_gives_the_network_two_frames_a_second(extractor, write_video, tmp_path):
    write_video(path := tmp_path / "clip.mp4", drifting(245))
    chunks = read(path, extractor)
    np.testing.assert_allclose(np.concatenate([c.times for c in chunks]), np.arange(20) / 2)
    assert chunks[0].before is None
    np.testing.assert_array_equal(chunks[2].before, chunks[1].patches[-1])
    with Video(path) as video:
        frame = Image.fromarray(next(video.at([4.5])).picture()).resize((56, 42))
    direct = extractor(np.asarray(frame)[None]).patches[0]
    np.testing.assert_allclose(chunks[1].patches[3], direct, atol=0.03)


def test_a_later_start_gives_the_same_frames(extractor, write_video, tmp_path, monkeypatch):
    monkeypatch.setenv("SPDJAX_CACHE_GB", "0")
    write_video(path := tmp_path / "clip.mp4", drifting(245))
    np.testing.assert_array_equal(
        tokens(read(path, extractor, 4)), tokens(read(path, extractor)[1:])
    )
    assert not cache.folder().exists()


def test_nothing_is_computed_twice(extractor, write_video, tmp_path, shown):
    write_video(path := tmp_path / "clip.mp4", drifting(500))
    some = read(path, extractor, whole=False)
    assert [chunk.times[0] for chunk in some] == [0, 3, 9, 12]
    assert [chunk.before is None for chunk in some] == [True, False, True, False]
    everything = read(path, extractor)
    again = read(path.rename(tmp_path / "moved.mp4"), extractor)
    assert shown == [6] * 6 + [4]
    np.testing.assert_array_equal(tokens(again), tokens(everything))


def test_changed_files_and_damaged_entries_are_read_again(extractor, write_video, tmp_path):
    write_video(path := tmp_path / "clip.mp4", drifting(100))
    first = tokens(read(path, extractor))
    entry = max(cache.folder().iterdir(), key=lambda entry: entry.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:-900] + bytes(100) + entry.read_bytes()[-800:])
    np.testing.assert_array_equal(tokens(read(path, extractor)), first)
    write_video(path, drifting(100, seed=1))
    assert np.abs(tokens(read(path, extractor)) - first).mean() > 0.3


def test_the_cache_keeps_to_its_bound(extractor, monkeypatch):
    monkeypatch.setenv("SPDJAX_CACHE_GB", "1e-4")
    for key in range(100):
        cache.put(str(key), np.zeros(500))
        assert sum(entry.stat().st_size for entry in cache.folder().iterdir()) <= 1e5
    assert cache.get("0") is None
    assert cache.get("99") is not None


def test_bars_and_blank_frames_are_not_content(extractor, write_video, tmp_path):
    frames = drifting(100)
    boxed = np.pad(frames, [(100, 50), (16, 32), (8, 8), (0, 0)])
    write_video(clean := tmp_path / "clean.mp4", frames)
    write_video(barred := tmp_path / "barred.mp4", boxed)
    plain, found = tokens(read(clean, extractor)), tokens(read(barred, extractor))
    assert found.shape == plain.shape
    assert np.linalg.norm(found - plain) < 0.25 * np.linalg.norm(plain - plain.mean((0, 1)))
    write_video(black := tmp_path / "black.mp4", 0 * frames)
    assert read(black, extractor, whole=False) == []


def test_content_between_the_spread_runs_is_found(extractor, write_video, tmp_path):
    write_video(path := tmp_path / "clip.mp4", np.pad(drifting(75), [(150, 275), *[(0, 0)] * 3]))
    assert len(tokens(read(path, extractor, whole=False))) == 6


def test_a_short_clip_is_sampled_closely(extractor, write_video, tmp_path):
    write_video(path := tmp_path / "clip.mp4", drifting(25))
    assert len(tokens(read(path, extractor))) == 6


def test_photos_keep_their_own_shape(extractor):
    wide, tall = drifting(2), drifting(1).swapaxes(1, 2)
    found = list(shots.photo_shots([*wide, 0 * wide[0], *tall], extractor))
    assert [shot.pictures.shape for shot in found] == [(2, 42, 56, 3), (1, 56, 42, 3)]


def test_other_weights_are_refused(extractor, write_network, tmp_path):
    copy = extractor.moved(write_network(tmp_path / "copy"))
    assert copy.digest == extractor.digest
    with pytest.raises(ValueError, match="not those that the model was made with"):
        extractor.moved(write_network(tmp_path / "other", seed=1))
    write_network(tmp_path / "copy", seed=1)
    with pytest.raises(ValueError, match="not those that the model was made with"):
        copy(drifting(1))
