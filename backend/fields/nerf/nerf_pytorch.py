"""Reading the config files and checkpoints of nerf-pytorch (yenchenlin/nerf-pytorch)."""

import difflib
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from ....datasets.dataset import summarise_names
from ....datasets.errors import Hint, UserError
from ...config.nerf_method import Method
from ...core.state import State, prefixed
from ...io.checkpoint_files import first_non_finite

STEPS = 200_000  # nerf-pytorch's training script fixes this
# These are nerf-pytorch's defaults for the options that are read. Each default also gives its option's type.
DEFAULTS: dict[str, Any] = {
    **{"expname": "", "basedir": "./logs", "datadir": "./data/llff/fern", "ft_path": "", "dataset_type": "llff"},
    **{"netdepth": 8, "netwidth": 256, "netdepth_fine": 8, "netwidth_fine": 256, "use_viewdirs": False},
    **{"i_embed": 0, "multires": 10, "multires_views": 4, "N_samples": 64, "N_importance": 0, "perturb": 1.0},
    **{"N_rand": 4096, "no_batching": False, "precrop_iters": 0, "precrop_frac": 0.5, "raw_noise_std": 0.0},
    **{"lrate": 5e-4, "lrate_decay": 250, "white_bkgd": False, "half_res": False, "shape": "greek"},
    **{"factor": 8, "no_ndc": False, "lindisp": False, "spherify": False, "llffhold": 8},
}
# These options change neither the networks nor their training.
OTHER_OPTIONS = (
    "config",
    "chunk",
    "netchunk",
    "no_reload",
    "render_only",
    "render_test",
    "render_factor",
    "testskip",
    "i_print",
    "i_img",
    "i_weights",
    "i_testset",
    "i_video",
)
FLAG_VALUES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
# These two tables map nerf-pytorch's names to nerfsmith's.
FAMILIES = {"blender": "synthetic", "llff": "llff", "deepvoxels": "deepvoxels"}
LAYER_NAMES = {
    "pts_linears": "trunk",
    "alpha_linear": "density",
    "feature_linear": "feature",
    "views_linears.0": "view",
    "rgb_linear": "colour",
}


def read_config(path: Path) -> dict[str, Any]:
    """Read a file of `key = value` lines, such as a config or a log folder's args.txt, and fill in the defaults."""
    config = dict(DEFAULTS)
    try:
        for key, text in _read_options(path).items():
            if key in DEFAULTS and text != "None":
                config[key] = _parse_value(key, text)
    except ValueError as error:
        raise UserError(
            f"{path} is not a config of nerf-pytorch: {error}.", "Give a file of key = value lines."
        ) from error
    unsupported = {
        f"dataset_type {config['dataset_type']}": config["dataset_type"] not in FAMILIES,
        "spherify": config["spherify"],
        "an llffhold other than 8": config["llffhold"] != 8,
        "a precrop_frac other than 0.5": config["precrop_iters"] and config["precrop_frac"] != 0.5,
        "blender data without white_bkgd": config["dataset_type"] == "blender" and not config["white_bkgd"],
        "coarse and fine networks of different sizes": config["N_importance"]
        and any(config[key] != config[f"{key}_fine"] for key in ("netdepth", "netwidth")),
    }
    if found := [name for name, present in unsupported.items() if present]:
        raise UserError(
            f"{path} has {' and '.join(found)}, which nerfsmith does not support.", "Keep it in nerf-pytorch."
        )
    return config


def _read_options(path: Path) -> dict[str, str]:
    """Read each option's text by configargparse's rules: `key = value`, `key: value`, `--key value` or a bare flag.

    As in nerf-pytorch, a key may be shortened while it stays unique, and an unknown key is an error.
    """
    known, options, unknown = [*DEFAULTS, *OTHER_OPTIONS], {}, []
    for line in map(str.strip, path.read_text("utf-8-sig").splitlines()):
        if not line or line.startswith(("#", ";", "[", "---")):
            continue
        key, *value = re.split(r"\s*[:=]\s*|\s+", re.split(r"\s+[#;]", line)[0].removeprefix("--"), maxsplit=1)
        matches = [key] if key in known else [name for name in known if name.startswith(key)]
        if len(matches) == 1:
            options[matches[0]] = re.sub(r"""^(['"])(.*)\1$""", r"\2", value[0]) if value else "true"
        else:
            similar = difflib.get_close_matches(key, known, 1, 0.7)
            unknown.append(f"{key} (perhaps {similar[0]})" if similar else key)
    if unknown:
        raise UserError(
            f"{path} has options that nerf-pytorch does not know: {summarise_names(unknown)}.",
            "Correct or remove them.",
        )
    return options


def _parse_value(key: str, text: str) -> Any:
    kind = type(DEFAULTS[key])
    try:
        return FLAG_VALUES[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError) as error:
        raise ValueError(f"{key} cannot be {text!r}") from error


def method_from_config(config: dict[str, Any]) -> Method:
    """Translate a config into the equivalent changes to the `paper` recipe."""
    encoded, ndc = config["i_embed"] != -1, config["dataset_type"] == "llff" and not config["no_ndc"]
    return Method(
        position_octaves=config["multires"] * encoded,
        direction_octaves=config["multires_views"] * encoded,
        view_dependent=config["use_viewdirs"],
        layers=config["netdepth"],
        width=config["netwidth"],
        coarse_samples=config["N_samples"],
        fine_samples=config["N_importance"],
        strata="midpoints" if config["perturb"] else "fixed",
        disparity_sampling=config["lindisp"] and not ndc,
        ndc=ndc,
        density_noise=config["raw_noise_std"],
        rays=config["N_rand"],
        rays_from="one-image" if config["no_batching"] else "all-images",
        crop_steps=config["precrop_iters"],
        rate=config["lrate"],
        final_rate=max(config["lrate"] * 0.1 ** (STEPS / 1000 / max(config["lrate_decay"], 1)), 1e-12),
    )


def latest_checkpoint(config_path: Path, config: dict[str, Any]) -> Path | None:
    """Return the config's `ft_path`, or else the latest checkpoint beside the config or in its `basedir/expname`."""
    if config["ft_path"]:
        return Path(config["ft_path"])
    for folder in (config_path.parent, Path(config["basedir"]) / config["expname"]):
        if found := [path for path in folder.glob("*.tar") if path.stem.isdigit()]:
            return max(found, key=lambda path: int(path.stem))
    return None


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint of nerf-pytorch, with its tensors renamed for nerfsmith."""

    step: int
    weights: State  # the keys are those of `CoarseAndFine.state_dict`
    adam: State  # the keys are those of `NetworkOptimiser.state`; this is empty if the file has no optimiser state

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            moments = (content.get("optimizer_state_dict") or {}).get("state", {})
            weights: State = {}
            adam: State = {}
            parameter_index = 0  # the file's optimiser numbers the coarse network's parameters, then the fine one's
            for network, key in (("coarse", "network_fn_state_dict"), ("fine", "network_fine_state_dict")):
                state_dict = content.get(key) or {}
                for name, tensor in state_dict.items():
                    for new_name, rows in _translate_name(name, "output_linear.weight" in state_dict):
                        weights[f"{network}.{new_name}"] = tensor[rows]
                        if found := moments.get(parameter_index):
                            state = {kind: found[kind][rows] for kind in ("exp_avg", "exp_avg_sq")}
                            adam |= prefixed(f"{network}.{new_name}", state | {"step": torch.as_tensor(found["step"])})
                    parameter_index += 1
            if name := first_non_finite(weights | adam):
                raise UserError(
                    f"{path} has diverged: {name} is not finite.", Hint("Give an earlier one with {checkpoint}.")
                )
            return cls(max(int(content["global_step"]), 0), weights, adam)
        except pickle.UnpicklingError as error:
            raise UserError(
                f"{path} holds more than tensors and plain values, or is damaged. It was not loaded."
            ) from error
        except (AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
            cause = str(error).partition(". ")[0] or "it ends early"
            raise UserError(
                f"{path} cannot be read as a checkpoint of nerf-pytorch ({cause}).", "Give a whole NNNNNN.tar file."
            ) from error


def _translate_name(name: str, without_viewdirs: bool) -> list[tuple[str, slice]]:
    """Return nerfsmith's names for a parameter of nerf-pytorch, each with the rows of the tensor that it takes.

    Without viewdirs, nerf-pytorch has one output layer for colour and then density, which is split in two here. It also
    has a view layer that it never uses, which is dropped.
    """
    layer, kind = name.rsplit(".", 1)
    if layer == "output_linear":
        return [(f"colour.{kind}", slice(3)), (f"density.{kind}", slice(3, 4))]
    if without_viewdirs and layer.startswith("views_linears"):
        return []
    return [(re.sub("|".join(LAYER_NAMES), lambda match: LAYER_NAMES[match[0]], name), slice(None))]
