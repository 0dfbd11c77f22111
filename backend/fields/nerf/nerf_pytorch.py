"""Reading the config files and checkpoints of nerf-pytorch (yenchenlin/nerf-pytorch)."""

import configparser
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from ....datasets.errors import UserError
from ...config.nerf_method import Method
from ...core.state import State, prefixed
from ...io.checkpoint_files import first_non_finite

STEPS = 200_000  # fixed in its training script
DEFAULTS: dict[str, Any] = {
    **{"expname": "", "basedir": "./logs", "datadir": "./data/llff/fern", "ft_path": "", "dataset_type": "llff"},
    **{"netdepth": 8, "netwidth": 256, "netdepth_fine": 8, "netwidth_fine": 256, "use_viewdirs": False},
    **{"i_embed": 0, "multires": 10, "multires_views": 4, "N_samples": 64, "N_importance": 0, "perturb": 1.0},
    **{"N_rand": 4096, "no_batching": False, "precrop_iters": 0, "precrop_frac": 0.5, "raw_noise_std": 0.0},
    **{"lrate": 5e-4, "lrate_decay": 250, "white_bkgd": False, "half_res": False, "shape": "greek"},
    **{"factor": 8, "no_ndc": False, "lindisp": False, "spherify": False, "llffhold": 8},
}
FAMILIES = {"blender": "synthetic", "llff": "llff", "deepvoxels": "deepvoxels"}
LAYERS = {
    "pts_linears": "trunk",
    "alpha_linear": "density",
    "feature_linear": "feature",
    "views_linears.0": "view",
    "rgb_linear": "colour",
}


def read_config(path: Path) -> dict[str, Any]:
    """A file of `key = value` lines, such as a config or the args.txt of a log folder, over the defaults."""
    parser = configparser.ConfigParser(
        allow_no_value=True, inline_comment_prefixes="#", interpolation=None, strict=False
    )
    config = dict(DEFAULTS)
    try:
        parser.read_string("\n".join(["[config]", *map(str.strip, path.read_text("utf-8-sig").splitlines())]))
        for key, default in DEFAULTS.items():
            text = parser["config"].get(key, "None")
            if text is None:  # a flag that stands alone
                config[key] = True
            elif text != "None":
                config[key] = parser["config"].getboolean(key) if isinstance(default, bool) else type(default)(text)
    except (configparser.Error, ValueError) as error:
        raise UserError(
            f"{path} is not a config of nerf-pytorch: {error}. Give a file of key = value lines."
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
        raise UserError(f"{path} has {' and '.join(found)}, which nerfsmith does not support. Keep it in nerf-pytorch.")
    return config


def method_of(config: dict[str, Any]) -> Method:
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
    """Beside the config if that is in a log folder, else where the config's own paths lead."""
    if config["ft_path"]:
        return Path(config["ft_path"])
    for folder in (config_path.parent, Path(config["basedir"]) / config["expname"]):
        if found := [path for path in folder.glob("*.tar") if path.stem.isdigit()]:
            return max(found, key=lambda path: int(path.stem))
    return None


@dataclass(frozen=True)
class Checkpoint:
    step: int
    weights: State  # under the names of CoarseAndFine
    adam: State  # under those of NetworkOptimiser; empty if the file has none

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            moments = (content.get("optimizer_state_dict") or {}).get("state", {})
            weights: State = {}
            adam: State = {}
            number = 0  # its optimiser counts the parameters of both networks in turn
            for network, key in (("coarse", "network_fn_state_dict"), ("fine", "network_fine_state_dict")):
                theirs = content.get(key) or {}
                for name, tensor in theirs.items():
                    for ours, rows in _our_names(name, "output_linear.weight" in theirs):
                        weights[f"{network}.{ours}"] = tensor[rows]
                        if found := moments.get(number):
                            state = {kind: found[kind][rows] for kind in ("exp_avg", "exp_avg_sq")}
                            adam |= prefixed(f"{network}.{ours}", state | {"step": torch.as_tensor(found["step"])})
                    number += 1
            if name := first_non_finite(weights | adam):
                raise UserError(f"{path} has diverged: {name} is not finite. Give an earlier one with --checkpoint.")
            return cls(max(int(content["global_step"]), 0), weights, adam)
        except pickle.UnpicklingError as error:
            raise UserError(
                f"{path} holds more than tensors and plain values, or is damaged. It was not loaded."
            ) from error
        except (AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
            cause = str(error).partition(". ")[0] or "it ends early"
            raise UserError(
                f"{path} cannot be read as a checkpoint of nerf-pytorch ({cause}). Give a whole NNNNNN.tar file."
            ) from error


def _our_names(name: str, without_directions: bool) -> list[tuple[str, slice]]:
    """Without directions it has one output layer, of colour then density, and a view layer that it never uses."""
    layer, kind = name.rsplit(".", 1)
    if layer == "output_linear":
        return [(f"colour.{kind}", slice(3)), (f"density.{kind}", slice(3, 4))]
    if without_directions and layer.startswith("views_linears"):
        return []
    return [(re.sub("|".join(LAYERS), lambda match: LAYERS[match[0]], name), slice(None))]
