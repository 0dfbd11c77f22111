"""The items of the Dataset step's enum properties. A .blend file stores an item by its index, so add new ones last."""

from ....backend.config.capture import QUALITY_LEVELS

SUBJECTS = [
    ("scene", "Everything", "Every object that renders, except for a large floor"),
    ("object", "Object", "One object and its children. The rest still light it, unseen"),
    ("collection", "Collection", "The objects of one collection. The rest still light them, unseen"),
    ("selection", "Selection", "The objects selected now, with their children. Later clicks do not change them"),
]

LAYOUTS = [
    ("hemisphere", "Hemisphere", "Look from above and from the sides"),
    ("sphere", "Sphere", "Look from below as well"),
    ("spiral", "Spiral", "Put every view on the paper's test path"),
    ("forward", "Forward Grid", "Look from one side, as a hand-held phone would"),
    ("cameras", "Scene Cameras", "One view from each of your cameras"),
    ("path", "Camera Path", "Views along an animated camera's path. The scene itself stays at the current frame"),
]

QUALITIES = [
    *(
        (name, name.title(), f"{level.views} views of {level.resolution} pixels at {level.samples} samples")
        for name, level in QUALITY_LEVELS.items()
    ),
    ("custom", "Custom", "Your own figures, under Views"),
]

SPACINGS = [
    ("even", "Even", "Spread the views evenly, with no gaps"),
    ("random", "Random", "Draw each view at random, as the paper did"),
]

BACKGROUNDS = [
    ("transparent", "Transparent", "Nothing behind the subject. Trains best"),
    ("opaque", "Opaque", "The world shows behind the subject"),
]

ENGINES = [
    ("cycles", "Cycles", "Path tracing. Its views agree with one another best"),
    ("eevee", "EEVEE", "Quick on a GPU. Its reflections and shadows depend on the view"),
    ("workbench", "Workbench", "Solid shading, as the scene's Workbench settings have it"),
]

DEVICES = [
    ("auto", "Automatic", "The GPUs that Cycles can use, or else the CPU"),
    ("cpu", "CPU", "For a scene too large for the GPU"),
    ("gpu", "GPU", "Fail if Cycles finds none"),
]

PASSES = [
    ("depth", "Depth", "Camera z as 16-bit PNGs, in thousandths of the dataset's unit"),
    ("normals", "Normals", "World-space normals as RGB"),
    ("masks", "Masks", "White where the subject is"),
    ("points", "Points", "A coloured point cloud, for splat trainers to start from"),
]

FORMATS = [
    ("nerfstudio", "nerfstudio", "Also write a nerfstudio dataset, in a folder of that name"),
    ("instant-ngp", "instant-ngp", "Also write an instant-ngp dataset, in a folder of that name"),
    ("colmap", "COLMAP", "Also write a COLMAP model with points, in a folder of that name"),
]
