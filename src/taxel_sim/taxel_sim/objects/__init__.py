"""The objects of `grasp-force`, as height maps that are generated or rendered from meshes."""
