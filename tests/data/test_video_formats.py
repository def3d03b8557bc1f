"""The video reader against the ffmpeg program, on the containers and codecs that the docs name."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from spdjax.data.video import Video

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")

SCENE = "-f lavfi -i testsrc2=s=128x96:r=25:d=3,hue=s=0.2"
SOUND = "-f lavfi -i sine=d=3.1:r=48000"
H264 = "-c:v libx264 -preset veryfast -g 20"
INTERLACED = "-flags +ildct+ilme -vf setfield=tff"
UNEVEN = "-vf select=lt(n\\,20)+gt(n\\,50)+not(mod(n\\,7)) -fps_mode vfr"
FILES = {
    "h264.mp4": f"{SOUND} {H264} -movflags +faststart",
    "open-gop.mp4": f"{H264} -x264-params open-gop=1:b-adapt=0",
    "refreshing.mp4": f"{H264} -x264-params intra-refresh=1",
    "fragments.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "hevc.mp4": "-c:v libx265 -preset ultrafast -g 20 -x265-params log-level=none",
    "av1.mp4": "-c:v libaom-av1 -cpu-used 8 -usage realtime -g 20",
    "full-range.mp4": f"{H264} -vf scale=out_range=pc -color_range pc",
    "bt709.mp4": f"{H264} -vf scale=out_color_matrix=bt709 -colorspace bt709",
    "ten-bits.mp4": f"{H264} -pix_fmt yuv420p10le",
    "wide-pixels.mp4": f"{H264} -vf setsar=3/2",
    "uneven.mp4": f"{H264} {UNEVEN}",
    "late.mp4": f"{SOUND} {H264} -vf setpts=PTS+0.4/TB -fps_mode passthrough",
    "mpeg4.3gp": "-c:v mpeg4",
    "prores.mov": "-c:v prores",
    "png.mov": "-c:v png",
    "h264.mkv": f"{SOUND} {H264}",
    "uneven.mkv": f"{H264} {UNEVEN}",
    "ffv1.mkv": "-c:v ffv1",
    "vp8.webm": "-c:v libvpx -g 20",
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -g 20",
    "full-range.webm": "-c:v libvpx-vp9 -deadline realtime -vf scale=out_range=pc -color_range pc",
    "mpeg4.avi": f"{SOUND} -c:v mpeg4 -bf 2 -c:a pcm_s16le",
    "h264.avi": H264,
    "mjpeg.avi": "-c:v mjpeg",
    "raw.avi": "-c:v rawvideo -pix_fmt bgr24",
    "mpeg1.mpg": f"{SOUND} -c:v mpeg1video -bf 2",
    "interlaced.vob": f"-c:v mpeg2video -bf 2 {INTERLACED}",
    "interlaced.mts": f"{SOUND} {H264} {INTERLACED}",
    "h264.ts": f"{SOUND} {H264}",
    "mpeg2.mxf": "-c:v mpeg2video -bf 2",
    "wmv2.wmv": f"{SOUND} -c:v wmv2",
    "h264.flv": H264,
    "sorenson.flv": "-c:v flv",
    "theora.ogv": "-c:v libtheora",
}
STATE_THEIR_LENGTH = ["h264.mp4", "h264.mkv", "vp9.webm", "mpeg4.avi", "mpeg2.mxf", "wmv2.wmv"]
STATE_THEIR_LENGTH += ["h264.flv", "sorenson.flv", "prores.mov", "fragments.mp4", "raw.avi"]
STATE_THEIR_LENGTH += ["theora.ogv"]  # by a mark on its last page


def ffmpeg(*arguments):
    words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
    done = subprocess.run(["ffmpeg", "-y", "-nostdin", *words], capture_output=True)
    if re.search(b"Unknown encoder|Unrecognized option", done.stderr):
        pytest.skip("this ffmpeg lacks an encoder or an option")
    assert done.returncode == 0, done.stderr.decode()
    return done


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")

    def make(name):
        if not (folder / name).exists():
            ffmpeg(SCENE, FILES[name], folder / name)
        return folder / name

    return make


def assert_as_ffmpeg_shows(path, shape=(96, 128), check_times=True):
    scale = f"scale={shape[1]}:{shape[0]}:flags=area+accurate_rnd+full_chroma_int"
    options = f"-map 0:V:0 -fps_mode passthrough -vf showinfo,{scale} -pix_fmt rgb24 -f rawvideo -"
    done = ffmpeg("-i", path, options)
    expected = np.frombuffer(done.stdout, np.uint8).reshape(-1, *shape, 3)
    with Video(path) as video:
        frames = list(video.frames())
        assert frames[0].picture().shape[:2] == shape
        assert len(frames) == len(expected)
        pictures = np.array([frame.picture() for frame in frames], int)
        error = np.abs(pictures - expected).mean((1, 2, 3)).max()
        assert error < 2.5  # versions of FFmpeg place the samples of colour differently
        grey = np.array([frame.picture((8, 8), color=False) for frame in frames])
        means = expected.reshape(-1, 8, shape[0] // 8, 8, shape[1] // 8, 3).mean((2, 4))
        assert np.abs(grey - means @ [0.299, 0.587, 0.114]).mean() < 2

        times = np.array([frame.time for frame in frames])
        if check_times:
            stated = np.array(re.findall(rb"pts_time:(\S+)", done.stderr), float)
            np.testing.assert_allclose(times, stated, atol=2e-3)
        else:
            np.testing.assert_allclose(times - times[0], np.arange(len(times)) / 25, atol=2e-3)

        def assert_on_show(found, wanted):
            rows = np.maximum(np.searchsorted(times, np.add(wanted, 1e-3)) - 1, 0)
            np.testing.assert_allclose([frame.time for frame in found], times[rows], atol=1e-6)
            np.testing.assert_array_equal([frame.picture() for frame in found], pictures[rows])

        end = times[-1] + frames[-1].duration - 1e-3
        for every in (0.1, 0.5, 1.3):
            assert_on_show(list(video.sample(every)), np.arange(times[0], end, every))
        for wanted in ([0.77, 1.55, 1.58, 99], [2.39]):
            assert_on_show(list(video.at(wanted)), wanted)
        assert_on_show(list(video.frames(1.9)), times[times >= 1.9])
        assert not video.damage
        return video.duration, end


@pytest.mark.parametrize("name", FILES)
def test_frames_times_and_samples(made, name):
    shape = (96, 192) if name.startswith("wide") else (96, 128)
    # Where a container holds only decoding times, ffmpeg starts late by the decoder's delay.
    exact = not name.endswith((".avi", ".mpg", ".vob", ".ts", ".mts"))
    duration, end = assert_as_ffmpeg_shows(made(name), shape, exact)
    assert duration == pytest.approx(end, abs=0.1 if name.endswith((".mp4", ".mkv")) else 0.7)


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("transposed", [False, True])
def test_turns_and_mirrors(made, tmp_path, transposed, signs):
    content, matrix = bytearray(made("wide-pixels.mp4").read_bytes()), np.zeros((2, 3), ">i4")
    matrix[[0, 1], [1, 0] if transposed else [0, 1]] = np.array(signs) << 16
    place = content.index(b"tkhd") + 44
    content[place : place + 24] = matrix.tobytes()
    (tmp_path / "turned.mp4").write_bytes(content)
    assert_as_ffmpeg_shows(tmp_path / "turned.mp4", (192, 96) if transposed else (96, 192))


def test_an_edit_list_hides_the_frames_before_a_trim(made, tmp_path):
    ffmpeg("-ss 0.3 -i", made("h264.mp4"), "-c copy", tmp_path / "trimmed.mp4")
    assert_as_ffmpeg_shows(tmp_path / "trimmed.mp4")


def test_cover_art_is_not_the_picture(made, tmp_path):
    cover = "-f lavfi -i color=s=640x640:d=0.04 -map 1 -c:v:0 png -disposition:v:0 attached_pic"
    ffmpeg("-i", made("h264.mp4"), cover, "-map 0:v -c:v:1 copy", tmp_path / "covered.mp4")
    assert_as_ffmpeg_shows(tmp_path / "covered.mp4")
    ffmpeg("-i", made("h264.mp4"), cover, "-map 0:a -c:a copy", tmp_path / "song.mp4")
    with pytest.raises(ValueError, match=r"song\.mp4: it holds no moving picture"):
        Video(tmp_path / "song.mp4")


@pytest.mark.parametrize("name", ["h264.mkv", "mpeg4.avi", "h264.mp4"])
def test_tags_need_not_be_utf_8(made, tmp_path, name):
    tags = "-metadata title=cafe# -metadata:s:v title=cafe# -metadata:s:v handler_name=cafe#"
    ffmpeg("-i", made(name), "-c copy", tags, path := tmp_path / name)
    assert b"cafe#" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe#", "café!".encode("latin-1")))
    with Video(path) as video:
        assert len(list(video.frames())) == 75


def test_the_clock_runs_on_through_joined_recordings(made, tmp_path):
    (tmp_path / "joined.ts").write_bytes(2 * made("h264.ts").read_bytes())
    with Video(tmp_path / "joined.ts") as video:
        np.testing.assert_allclose(np.diff([f.time for f in video.frames()]), [0.04] * 149)
        assert len(list(video.sample(0.5))) == 12


@pytest.mark.parametrize("filler", [b"", b"\0"])
@pytest.mark.parametrize("share", [0.5, 0.93])
@pytest.mark.parametrize("name", STATE_THEIR_LENGTH)
def test_a_cut_or_unfinished_file_is_refused(made, tmp_path, name, share, filler):
    content = made(name).read_bytes()
    kept = int(len(content) * share)
    (tmp_path / name).write_bytes(content[:kept] + filler * (len(content) - kept))
    with pytest.raises(ValueError, match=f"{name}: .*cut short"), Video(tmp_path / name) as video:
        next(video.sample(1))


@pytest.mark.parametrize("name", [*STATE_THEIR_LENGTH, "h264.ts", "mpeg1.mpg"])
def test_padding_is_no_cut(made, tmp_path, name):
    (tmp_path / name).write_bytes(made(name).read_bytes() + bytes(5000))
    with Video(tmp_path / name) as video:
        assert len(list(video.frames())) == 75


@pytest.mark.parametrize("name", [*STATE_THEIR_LENGTH, "h264.ts", "mpeg1.mpg"])
def test_a_hole_is_read_past_and_its_lost_frames_are_counted(made, tmp_path, name):
    content = bytearray(made(name).read_bytes())
    start, size = len(content) * 2 // 5, len(content) // 12
    size = 10_000 if name.endswith("wmv") else size  # a hole of one page looks like padding
    content[start : start + size] = bytes(size)
    (tmp_path / name).write_bytes(content)
    with Video(tmp_path / name, threads=1) as video:
        count = len(list(video.frames()))
    assert count >= 45
    assert len(video.damage) >= max(75 - count - 1, 1)
