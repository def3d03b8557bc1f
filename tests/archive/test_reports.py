import base64
import io
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image


def tiles(page):
    """The file, the time and the picture of each frame that can be clicked."""
    pattern = r'<a class="frame" href="([^"#]*)(?:#t=([\d.]+))?".*?base64,([^"]*)"'
    return [
        (page.parent / unquote(file), time, Image.open(io.BytesIO(base64.b64decode(jpeg))))
        for file, time, jpeg in re.findall(pattern, page.read_text("utf-8"), re.S)
    ]


def test_a_match_shows_and_links_to_its_moment(here, run, film):
    frames = film.footage(9, 40)
    film(Path("excerpt.mp4"), frames[100:115])
    Path("pages").mkdir()
    run("search", "index", "excerpt.mp4", "-k", 2, "--report", "pages/matches.html")
    _, (file, time, picture), _ = tiles(Path("pages/matches.html"))
    assert file.samefile("videos/long.mp4") and float(time) == pytest.approx(20, abs=1)
    assert picture.size == (64, 48)
    shown = np.abs(frames - np.asarray(picture, float)).mean((1, 2, 3)).argmin()
    assert 100 <= shown < 115


def test_awkward_names_stay_text_and_still_link(here, run):
    name = Path("videos/a #1 100% & 'b'.mp4")
    name.write_bytes(Path("videos/0.mp4").read_bytes())
    run("update", "index")
    run("duplicates", "index", "--report", "page.html")
    assert {file for file, _, _ in tiles(Path("page.html"))} == {name, Path("videos/0.mp4")}
    assert "100% &amp; &#39;b&#39;" in Path("page.html").read_text("utf-8")
