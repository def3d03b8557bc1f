"""The usual recipe for clips and photo sets: DINOv2's mean token, from `transformers`.

Eight evenly spaced frames go through the network at 224×224, cropped as its published preprocessor
crops them. A set's features are its mean class token beside its mean patch token.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from transformers import Dinov2Model

from spdjax.data.finding import find_sets
from spdjax.features import dinov2, weights

_FRAMES, _SIDE = 8, 224
_CROP = 224 / 256  # of a picture's shorter side


def embedder(
    features: str = weights.DEFAULT, bfloat16: bool = False
) -> Callable[[str | Path], Float[np.ndarray, " 2*d"]]:
    """A function from a video, a picture or a folder of pictures to its features."""
    dtype = torch.bfloat16 if bfloat16 else torch.float32
    network = Dinov2Model.from_pretrained(weights.locate(features), dtype=dtype).eval()
    mean, deviation = torch.tensor(dinov2.MEAN), torch.tensor(dinov2.DEVIATION)

    @torch.inference_mode()
    def embed(path: str | Path) -> np.ndarray:
        pictures = torch.from_numpy(np.stack([*map(_resized, _frames(Path(path)))]))
        pixels = ((pictures / 255 - mean) / deviation).permute(0, 3, 1, 2).to(dtype)
        tokens = network(pixel_values=pixels).last_hidden_state.float()
        return torch.cat([tokens[:, 0].mean(0), tokens[:, 1:].mean((0, 1))]).numpy()

    return embed


def _frames(path: Path) -> Iterator[UInt8[np.ndarray, "height width 3"]]:
    if path.is_dir():
        files = find_sets(path)[0].files
        yield from (np.asarray(cv2.imread(files[place])) for place in _spread(len(files)))
        return
    video = cv2.VideoCapture(path)
    wanted = _spread(max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 1))
    for place in range(wanted[-1] + 1):
        if video.grab() and place in wanted:  # the frames between are decoded, but not converted
            yield video.retrieve()[1]


def _spread(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _FRAMES)).round().astype(int).tolist()


def _resized(picture: np.ndarray) -> UInt8[np.ndarray, "side side 3"]:
    side = round(_CROP * min(picture.shape[:2]))
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    centre = picture[top : top + side, left : left + side]
    method = cv2.INTER_AREA if side > _SIDE else cv2.INTER_CUBIC
    small = cv2.resize(centre, (_SIDE, _SIDE), interpolation=method)
    return cv2.cvtColor(small, cv2.COLOR_BGR2RGB)
