"""Scores in words."""

from typing import Any


def measures(scores: dict[str, Any]) -> str:
    lpips = f", LPIPS {scores['lpips']:.4f}" if "lpips" in scores else ""
    return f"PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.4f}{lpips}"


def conditions(scores: dict[str, Any]) -> str:
    return "on {views} {split} views at {size[0]}×{size[1]}, on {background}".format(**scores)
