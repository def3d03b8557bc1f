import tracemalloc

import av
import numpy as np
import pytest
from PIL import Image

from spdjax import data, storage
from spdjax.data import spilling
from spdjax.data.video import Frame, Video, decoding


def scene(count, side=48):
    time, y, x = np.ogrid[:count, :side, :side]
    return (128 + 90 * np.sin(x / 9 + time / 3) * np.cos(y / 14)).astype(np.uint8)


@pytest.fixture(scope="module")
def clip(tmp_path_factory, write_video):
    """Four seconds of H.264, whose index comes before its frames."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    return write_video(path, scene(100), "libx264", muxer={"movflags": "+faststart"}, g="20")


def test_a_picture_that_rests_loses_no_frames_and_can_be_sought(tmp_path, write_video):
    ticks = [*range(25), *range(3000, 3075)]
    path = write_video(tmp_path / "pause.mp4", scene(100), ticks=ticks)
    assert data.load(path).lengths.tolist() == [100]
    with Video(path) as video:
        np.testing.assert_allclose([f.time for f in video.frames()], np.divide(ticks, 25))
        np.testing.assert_allclose([f.time for f in video.at([0.1, 70, 141])], [0.08, 0.96, 122.96])
        np.testing.assert_allclose([f.time for f in video.sample(1, 119)], [0.96, 120, 121, 122])
        assert video.duration == pytest.approx(123) and not video.damage
        with pytest.raises(ValueError, match="ascending"):
            list(video.at([2, 1]))


def test_sampling_decodes_few_frames_and_converts_none(clip, monkeypatch):
    decoded = []
    monkeypatch.setattr(decoding, "scaled", None)
    monkeypatch.setattr(decoding, "Frame", lambda *a: decoded.append(a) or Frame(*a))
    with Video(clip) as video:
        np.testing.assert_allclose([frame.time for frame in video.sample(1)], [0, 1, 2, 3])
    assert len(decoded) < 50


def test_damage_is_read_past_and_reported(clip, tmp_path):
    with av.open(str(clip)) as file:
        place = [packet.pos for packet in file.demux()][30]
    content = bytearray(clip.read_bytes())
    content[place : place + 8] = bytes(8)
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.warns(match=r"bad\.mp4 was read past \d+ damaged or missing frames? (at|from) 1\."):
        assert data.load(tmp_path / "bad.mp4").lengths.tolist() == [99]


@pytest.mark.parametrize("filler", [b"", b"\0"])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
def test_an_unfinished_download_is_refused_on_opening(tmp_path, write_video, suffix, filler):
    muxer = {"movflags": "+faststart"} if suffix == "mp4" else None
    path = write_video(tmp_path / f"a.{suffix}", scene(200), "libx264", muxer=muxer, crf="5")
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3].ljust(len(content) * len(filler), b"\0"))
    with pytest.raises(ValueError, match=rf"a\.{suffix}: .*cut short"):
        Video(path)


def test_a_mirrored_video(clip, tmp_path):
    content = bytearray(clip.read_bytes())
    place = content.index(b"tkhd") + 44
    content[place : place + 4] = (-1 << 16).to_bytes(4, signed=True)
    (tmp_path / "mirrored.mp4").write_bytes(content)
    mirrored = data.load(tmp_path / "mirrored.mp4").frames
    np.testing.assert_array_equal(mirrored, data.load(clip).frames[..., ::-1])


def test_an_interlaced_video_keeps_its_rows(tmp_path, write_video):
    bands = np.tile(np.uint8([40, 200]).repeat(8), (3, 160, 10)).mT
    path = write_video(tmp_path / "a.mpg", bands, "mpeg2video", flags="+ildct+ilme")
    np.testing.assert_allclose(data.load(path).frames, 1.0 * bands[:, ::8, ::8], atol=3)


@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "tif"])
def test_a_picture_that_moves_is_a_clip(tmp_path, pixels, suffix):
    for number, pictures in enumerate(pixels):
        first, *rest = map(Image.fromarray, pictures)
        path = tmp_path / "ab"[number // 2] / f"{number}.{suffix}"
        path.parent.mkdir(exist_ok=True)
        first.save(path, save_all=True, append_images=rest, duration=[40, 80, 40], lossless=True)
    sets = data.load(tmp_path)
    assert sets.labels.tolist() == list("aabb")
    np.testing.assert_array_equal(list(sets), pixels)
    with Video(path) as video:
        times = [frame.time for frame in video.frames()]
    np.testing.assert_allclose(times, [0, 0.1, 0.2] if suffix == "tif" else [0, 0.04, 0.12])


def test_a_long_video_lies_on_disk_and_gives_the_same_frames(clip, monkeypatch):
    held = data.load([clip, clip])
    monkeypatch.setattr(spilling, "MOST_HELD", 1000)
    spilled = data.load([clip, clip])
    np.testing.assert_array_equal(spilled.frames, held.frames)
    np.testing.assert_array_equal(spilled.take([1]).frames, held[1])
    assert held.frames.flags.owndata
    assert not spilled.frames.flags.owndata and not spilled.take([1]).frames.flags.owndata


@pytest.mark.parametrize("pixels", [True, False])
def test_a_long_set_is_pooled_exactly_in_little_memory(rng, pixels):
    values = rng.normal(size=(600_000, 16)) * np.logspace(-3, 1, 16) + 100
    values = values.astype(np.uint8 if pixels else np.float32)
    sets = data.ImageSets.from_arrays([values[:9], values])
    expected = np.cov(values / (255 if pixels else 1), rowvar=False)
    expected += 1e-3 * expected.trace() * np.eye(16)
    np.testing.assert_allclose(data.covariances(sets)[1], expected, atol=1e-5 * expected.trace())
    tracemalloc.start()
    data.covariances(sets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


@pytest.mark.parametrize("features", [None, lambda frames: frames.mean(1)])
def test_saved_frames_are_not_stepped_again(clip, tmp_path, features):
    sets = data.load(clip, data.Preprocessing(step=25, equalize=True), features=features)
    np.savez(tmp_path / "saved.npz", frames=sets.frames, offsets=sets.offsets)
    assert sets.lengths.tolist() == [4]
    np.testing.assert_array_equal(data.load(tmp_path / "saved.npz", sets.preprocessing)[0], sets[0])


@pytest.mark.parametrize("shape", [(7,), (20, 20), (30, 30)])
@pytest.mark.parametrize("one_file", [True, False])
def test_arrays_are_stepped_once_whether_raw_or_saved(tmp_path, rng, shape, one_file):
    raw = rng.integers(0, 256, (3, 50, *shape)).astype(np.uint8 if shape[1:] else float)
    np.savez(tmp_path / "raw.npz", frames=raw, labels=[0, 1, 1])
    sets = data.load(tmp_path / "raw.npz", data.Preprocessing(20 if shape[1:] else None, step=5))
    assert sets.lengths.tolist() == [10] * 3
    (saved := tmp_path / "saved").mkdir()
    if one_file:
        np.savez(saved / "all.npz", frames=sets.frames, offsets=sets.offsets)
    for row, frames in enumerate(() if one_file else sets):
        np.save(saved / f"{row}.npy", frames)
    settings = storage.loads(storage.dumps(sets.preprocessing))  # as a saved model holds them
    for path in (saved, tmp_path / "raw.npz"):
        np.testing.assert_array_equal(list(data.load(path, settings)), list(sets))
    np.save(tmp_path / "query.npy", raw[0, :10])  # as short as a saved set, but raw
    assert data.load(tmp_path / "query.npy", settings).lengths.tolist() == [2]


def test_a_late_start_decodes_only_from_the_last_key_frame(write_video, tmp_path, monkeypatch):
    frames = np.arange(200, dtype=np.uint8)[:, None, None] + np.zeros((32, 32), np.uint8)
    write_video(path := tmp_path / "clip.mp4", frames, "libx264", g="20", sc_threshold="0")
    decoded, decode = [], decoding.Decoder._decoded
    monkeypatch.setattr(
        decoding.Decoder, "_decoded", lambda d, p: decoded.append(p) or decode(d, p)
    )
    for number in range(140, 160, 3):  # at every distance from a key frame
        decoded.clear()
        with Video(path) as video:
            assert next(video.at([number / 25])).time == pytest.approx(number / 25)
        assert len(decoded) < 30
