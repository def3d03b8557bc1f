"""Published weights, from Hugging Face's hub or from a folder."""

import functools
import hashlib
import json
from pathlib import Path

import jax
import safetensors.numpy
import xxhash

from spdjax.features.dinov2 import Dinov2, Params, parameter_shapes
from spdjax.storage import PathLike

DEFAULT = "dinov2-small"
NAMES = (DEFAULT, "dinov2-base", "dinov2-large", "dinov2-giant")
_FILES = _CONFIG, _WEIGHTS = "config.json", "model.safetensors"


def pretrained(name: PathLike = DEFAULT) -> tuple[Dinov2, Params]:
    """A network and its parameters.

    Args:
        name: "dinov2-small", "dinov2-base", "dinov2-large" or "dinov2-giant", which is downloaded
            on first use; or a folder that holds such a model's config.json and model.safetensors.
    """
    folder, network = locate(name), architecture(name)
    try:
        saved = safetensors.numpy.load_file(folder / _WEIGHTS)
    except safetensors.SafetensorError as error:
        raise ValueError(f"cannot read {folder / _WEIGHTS}: {error}") from error
    params = {}
    for key, shape in parameter_shapes(network).items():
        if key not in saved or saved[key].shape != shape:
            raise ValueError(f"{folder / _WEIGHTS} has no {key} of shape {shape}, as DINOv2 does")
        params[key] = saved.pop(key).astype("float32", copy=False)
    return network, jax.device_put(params)


def architecture(name: PathLike) -> Dinov2:
    """The network that a model's config.json describes."""
    config = locate(name) / _CONFIG
    try:
        return _network(json.loads(config.read_bytes()))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{config} does not describe a DINOv2 model: {error}") from error


def digest(name: PathLike) -> str:
    """A fingerprint of a network's weights."""
    with (locate(name) / _WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def locate(name: PathLike) -> Path:
    """The folder that holds a network's files. The hub is asked only for what is not cached."""
    if name in NAMES:
        return [_fetch(str(name), file) for file in _FILES][-1].parent
    folder = Path(name).expanduser()
    if not all((folder / file).is_file() for file in _FILES):
        raise FileNotFoundError(
            f"there are no weights in {name}: features must be 'pixels', one of "
            f"{', '.join(NAMES)}, or a folder that holds {_CONFIG} and {_WEIGHTS}"
        )
    return folder


@functools.cache
def _fetch(name: str, file: str) -> Path:
    import huggingface_hub

    repository = f"facebook/{name}"
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:  # the hub's HTTP client, and so its errors, vary with the version
        raise OSError(
            f"cannot download {repository} from huggingface.co ({type(error).__name__}). Connect "
            f"to the network; or put its {_CONFIG} and {_WEIGHTS} in a folder, and pass "
            "--features FOLDER; or train with --features pixels, which needs no weights"
        ) from error


def _network(config: dict) -> Dinov2:
    if config["model_type"] != "dinov2" or config.get("hidden_act", "gelu") != "gelu":
        raise ValueError(f"its type is {config['model_type']}, with {config.get('hidden_act')}")
    gated = config.get("use_swiglu_ffn", False)
    hidden = int(config["hidden_size"] * config["mlp_ratio"])
    return Dinov2(
        width=config["hidden_size"],
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden=-(-(2 * hidden // 3) // 8) * 8 if gated else hidden,
        patch=config["patch_size"],
        grid=config["image_size"] // config["patch_size"],
        gated=gated,
        eps=config["layer_norm_eps"],
    )
