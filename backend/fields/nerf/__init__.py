"""The `paper` and `nerf` presets: the coarse and fine MLPs of Mildenhall et al. 2020."""
