"""The `paper` and `nerf` presets: the coarse and fine networks of Mildenhall et al. 2020."""
