"""The kinds of radiance field, and the presets that choose among them."""
