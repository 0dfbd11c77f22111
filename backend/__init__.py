"""Fields, training, rendering, export and the command line. Never imports bpy."""
