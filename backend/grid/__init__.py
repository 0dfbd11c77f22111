"""The `fast` preset: a sparse grid of density and features, shaded once a ray."""
