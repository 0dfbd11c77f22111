"""The paper's scores for each of its scenes (its tables 4 and 5), by the name of the scene's folder."""

from pathlib import Path

METRICS = ("psnr", "ssim", "lpips")
SCENES = {
    "chair": (33.00, 0.967, 0.046),
    "drums": (25.01, 0.925, 0.091),
    "ficus": (30.13, 0.964, 0.044),
    "hotdog": (36.18, 0.974, 0.121),
    "lego": (32.54, 0.961, 0.050),
    "materials": (29.62, 0.949, 0.063),
    "mic": (32.91, 0.980, 0.028),
    "ship": (28.65, 0.856, 0.206),
    "room": (32.70, 0.948, 0.178),
    "fern": (25.17, 0.792, 0.280),
    "leaves": (20.92, 0.690, 0.316),
    "fortress": (31.16, 0.881, 0.171),
    "orchids": (20.36, 0.641, 0.321),
    "flower": (27.40, 0.827, 0.219),
    "trex": (26.80, 0.880, 0.249),
    "horns": (27.45, 0.828, 0.268),
}


def paper_scores(dataset: Path) -> dict[str, float]:
    scores = SCENES.get(dataset.absolute().name.casefold().replace("t-rex", "trex"), ())
    return {f"paper_{metric}": score for metric, score in zip(METRICS, scores, strict=False)}
