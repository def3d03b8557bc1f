import io
import os
import struct
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from spdjax import data
from spdjax.data import pictures


def smooth(count, side=48):
    """Frames that survive lossy codecs."""
    time, y, x = np.ogrid[:count, :side, :side]
    return (128 + 90 * np.sin(x / 9 + time / 3) * np.cos(y / 14)).astype(np.uint8)


def as_jpeg(picture, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(picture).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def turned(frame):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    return Image.fromarray(np.rot90(frame)), {"exif": exif}


@pytest.mark.parametrize(
    ("suffix", "variant"),
    [
        ("png", lambda f: (Image.fromarray(f).convert("RGB"), {})),
        ("png", lambda f: (Image.fromarray(f).convert("RGBA"), {})),
        ("png", lambda f: (Image.fromarray(f).convert("LA"), {})),
        ("gif", lambda f: (Image.fromarray(f).convert("P"), {})),
        ("png", lambda f: (Image.fromarray(f.astype(np.uint16) * 257), {})),
        ("pgm", lambda f: (Image.fromarray(f.astype(np.uint16) * 257), {})),
        ("tif", lambda f: (Image.fromarray(f / np.float32(255)), {})),
        ("tif", lambda f: (Image.fromarray(f).convert("CMYK"), {})),
        ("BMP", lambda f: (Image.fromarray(f.repeat(3, 0).repeat(2, 1)), {})),
        ("png", turned),
        ("tif", turned),
    ],
)
def test_every_kind_of_picture_gives_the_same_frame(tmp_path, pixels, write_set, suffix, variant):
    write_set(tmp_path, pixels[0, :2])
    image, options = variant(pixels[0, 2])
    image.save(tmp_path / f"frame2.{suffix}", **options)
    np.testing.assert_array_equal(data.load(tmp_path).frames, pixels[0])


def test_a_large_turned_jpeg_matches_a_full_decode(tmp_path):
    frame = np.asarray(Image.fromarray(smooth(1)[0]).resize((640, 400)))
    image, options = turned(frame)
    image.convert("RGB").save(tmp_path / "photo.jpg", quality=95, **options)
    expected = frame.reshape(20, 20, 20, 32).mean((1, 3))
    np.testing.assert_allclose(data.load(tmp_path).frames[0], expected, atol=2)


@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 1}, {"keep_rgb": True}],
)
def test_a_run_of_jpegs_of_any_kind_gives_the_frames_of_its_files(tmp_path, rng, options):
    pictures = rng.integers(0, 256, (70, 24, 40, 3), np.uint8)
    for number, picture in enumerate(pictures):
        extras = turned(picture)[1] if number in (4, 5) else {}
        (tmp_path / f"{number}.jpg").write_bytes(as_jpeg(picture, **options, **extras))
    alone = [data.load(tmp_path / f"{number}.jpg").frames[0] for number in range(70)]
    np.testing.assert_array_equal(data.load(tmp_path).frames, alone)
    (tmp_path / "9.jpg").write_bytes(as_jpeg(pictures[9], **options)[:-200])
    with pytest.raises(ValueError, match=r"9\.jpg"):
        data.load(tmp_path)


@pytest.mark.parametrize("shape", [(64, 64), (33, 47), (9, 150), (200, 200)])
def test_small_jpegs_agree_with_pillow(tmp_path, rng, shape):
    kinds = [{"subsampling": n} for n in range(3)] + [{"mode": "L"}, {"mode": "CMYK"}]
    kinds += [{"progressive": True}, {"keep_rgb": True}, {"exif": turned(smooth(1)[0])[1]["exif"]}]
    files = [tmp_path / f"{number}.jpg" for number in range(len(kinds))]
    for file, options in zip(files, kinds, strict=True):
        file.write_bytes(as_jpeg(rng.integers(0, 256, (*shape, 3), np.uint8), **options))
    expected = [pictures.read_picture(file, (20, 20), color=False) for file in files]
    np.testing.assert_allclose(data.load(tmp_path).frames, np.float32(expected), atol=1)


def test_a_damaged_small_jpeg_takes_nothing_from_the_one_before(tmp_path, rng):
    first, second = map(as_jpeg, rng.integers(0, 256, (2, 64, 64, 3), np.uint8))
    (tmp_path / "0.jpg").write_bytes(first)
    (tmp_path / "1.jpg").write_bytes(second[: len(second) // 2] + second[-2:])
    expected = pictures.read_picture(tmp_path / "1.jpg", (20, 20), color=False)
    np.testing.assert_array_equal(data.load(tmp_path).frames[1], expected)


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("shape", [(64, 64), (128, 21), (33, 47), (20, 100), (8, 12), (1, 1)])
def test_a_new_pixel_is_the_mean_of_the_area_that_it_covers(rng, shape, channels):
    picture = rng.integers(0, 256, (*shape, *channels), np.uint8)
    fine = picture.repeat(20, 0).repeat(16, 1).reshape(20, shape[0], 16, shape[1], *channels)
    (frame,) = data.Preprocessing((20, 16), color=bool(channels)).reduce([picture])
    np.testing.assert_allclose(frame, fine.mean((1, 3)), atol=0.6)


def test_what_is_hidden_by_transparency_does_not_count(tmp_path, rng):
    hidden = np.dstack([rng.integers(0, 256, (20, 20, 3)), np.zeros((20, 20))])
    Image.fromarray(hidden.astype(np.uint8)).save(tmp_path / "clear.png")
    assert (data.load(tmp_path).frames == 255).all()


def test_an_animated_gif_is_a_clip(tmp_path, pixels):
    for label, frames in zip("ab", pixels, strict=False):
        first, *rest = map(Image.fromarray, frames)
        (tmp_path / label).mkdir()
        first.save(tmp_path / label / "clip.gif", save_all=True, append_images=rest)
    sets = data.load(tmp_path)
    assert sets.labels.tolist() == ["a", "b"]
    np.testing.assert_array_equal(sets[1], pixels[1])


def test_preprocessing(tmp_path, rng, write_set):
    frames = rng.integers(100, 140, (5, 8, 12, 3), np.uint8)
    write_set(tmp_path, frames)
    sets = data.load(tmp_path, data.Preprocessing(size=(4, 6), color=True, step=2))
    expected = frames[::2].reshape(3, 4, 2, 6, 2, 3).mean((2, 4))
    np.testing.assert_allclose(sets.frames, expected, atol=0.5)
    equalised = data.load(tmp_path, data.Preprocessing(size=8, equalize=True))[0]
    assert (equalised.min((1, 2)) == 0).all() and (equalised.max((1, 2)) == 255).all()


@pytest.mark.parametrize("bad", [{"size": 0}, {"size": (1, 2, 3)}, {"step": 0}, {"frames_axis": 1}])
def test_bad_preprocessing(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        data.Preprocessing(**bad)


@pytest.mark.parametrize("name", ["a.mp4", "b.AVI", "grüße 100%d.mkv", "d.mov"])
def test_videos_give_the_frames_that_pictures_do(tmp_path, write_video, write_set, name):
    write_video(tmp_path / "clips" / "wave" / name, smooth(12))
    Image.new("L", (4, 4)).save((tmp_path / "clips" / "wave" / name).with_suffix(".jpg"))
    pictures = data.load(write_set(tmp_path / "pictures", smooth(12)))
    clips = data.load(tmp_path / "clips")
    assert clips.labels.tolist() == ["wave"]
    assert np.abs(clips.frames - pictures.frames.astype(int)).mean() < 4
    stepped = data.load(tmp_path / "clips", data.Preprocessing(step=5))
    np.testing.assert_array_equal(stepped.frames, clips.frames[::5])


def test_a_phones_video_is_turned_upright(tmp_path, write_video):
    path = write_video(tmp_path / "clip.mp4", smooth(3))
    stored, content = data.load(path).frames, bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = (np.array([0, 1, 0, -1, 0]) << 16).astype(">i4").tobytes()
    path.write_bytes(content + b"a camera's own trailer")
    np.testing.assert_allclose(data.load(path).frames, np.rot90(stored, -1, (1, 2)) * 1.0, atol=1)


def test_a_video_whose_name_is_not_unicode(tmp_path, write_video):
    path = write_video(tmp_path / "clip.mp4", smooth(3))
    try:
        path.rename(tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    except OSError:
        pytest.skip("this file system takes only Unicode names")
    assert data.load(tmp_path).lengths.tolist() == [3]


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv"])
def test_a_cut_video_is_named(tmp_path, write_video, rng, suffix):
    path = write_video(tmp_path / f"cut.{suffix}", rng.integers(0, 256, (40, 48, 48), np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(ValueError, match=rf"cut\.{suffix}: it is cut short"):
        data.load(path)


@pytest.mark.parametrize("kept", [0, 200])
def test_a_damaged_picture_is_named(clean, kept):
    path = clean / "dog" / "1" / "frame1.png"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cannot read .*dog.1.frame1\.png"):
        data.load(clean)


def test_limits(clean, monkeypatch):
    with pytest.raises(ValueError, match=r"4,225 features.*limit is 4,096"):
        data.load(clean, data.Preprocessing(size=65))
    monkeypatch.setattr(pictures, "MAX_PIXELS", 399)
    with pytest.raises(ValueError, match=r"frame0\.png: it is 20×20, and the limit"):
        data.load(clean)


def test_a_video_streams(tmp_path, write_video):
    path = write_video(tmp_path / "long.avi", list(smooth(5, 160)) * 100)
    tracemalloc.start()
    sets = data.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sets.lengths.tolist() == [500]
    assert peak < 500 * 160 * 160 / 8


def test_a_function_turns_frames_into_features(clean, pixels):
    def embed(frames):
        assert threading.current_thread() is threading.main_thread()
        assert frames.shape == (3, 100, 100, 3)
        return frames.mean((1, 2))

    sets = data.load(clean, data.Preprocessing(size=100, color=True), features=embed)
    np.testing.assert_allclose(sets.frames[:, 0], pixels.mean((2, 3)).ravel(), rtol=1e-5)
    with pytest.raises(ValueError, match="pass that function"):
        data.load(clean, sets.preprocessing)
    with pytest.raises(ValueError, match=r"into shape \(3,\)"):
        data.load(clean, features=lambda frames: frames.mean((1, 2)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_upright_despite_a_mistyped_tag(tmp_path, rng, orientation):
    exif, path = Image.Exif(), tmp_path / "a.jpg"
    exif[0x0112], exif[0x010F] = orientation, "maker"
    Image.fromarray(rng.integers(0, 256, (8, 16), np.uint8)).save(path, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    path.write_bytes(path.read_bytes().replace(b"\x01\x0f\0\x02", b"\x01\x1a\0\x02"))  # resolution
    np.testing.assert_array_equal(pictures.read_picture(path, color=False), expected)
    assert pictures.picture_shape(path) == expected.shape


@pytest.mark.parametrize(
    ("bits", "zero_is_black", "stored", "shown"),
    [(12, 1, "fff800", [255, 128]), (16, 0, "0000ffff", [255, 0]), (8, 0, "00ff", [255, 0])],
)
def test_tiffs_of_other_depths_and_senses(tmp_path, bits, zero_is_black, stored, shown):
    tags = {256: 2, 257: 1, 258: bits, 262: zero_is_black, 273: 86, 279: len(stored) // 2}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(
        b"II*\0\x08\0\0\0\x06\0" + entries + bytes(4) + bytes.fromhex(stored)
    )
    assert pictures.read_picture(tmp_path / "a.tif", color=False).tolist() == [shown]


def test_a_heic_photo_is_read_upright():
    # Synthetic: red on the left and blue on the right, to be turned clockwise.
    path = Path(__file__).parents[1] / "fixtures" / "turned.heic"
    assert pictures.picture_shape(path) == (64, 32)
    frames = data.load(path, data.Preprocessing(size=(2, 1), color=True)).frames
    np.testing.assert_allclose(frames[0, :, 0], [[200, 40, 40], [40, 40, 200]], atol=8)


@pytest.mark.parametrize("filler", [b"", b"\0"])
@pytest.mark.parametrize("suffix", ["jpg", "gif", "png", "webp", "tif"])
def test_an_unfinished_picture_or_animation_is_refused(tmp_path, rng, suffix, filler):
    first, *rest = map(Image.fromarray, rng.integers(0, 256, (8, 24, 32, 3), np.uint8))
    path = tmp_path / f"a.{suffix}"
    first.save(path, **({} if suffix == "jpg" else {"save_all": True, "append_images": rest}))
    content, expected = path.read_bytes(), data.load(path).frames
    path.write_bytes(content + bytes(100))  # mere padding
    np.testing.assert_array_equal(data.load(path).frames, expected)
    for kept in range(len(content) // 20, len(content) * 4 // 5, len(content) // 20):
        path.write_bytes(content[:kept] + filler * (len(content) - kept))
        with pytest.raises(ValueError, match=path.name):
            data.load(path)
