"""All the compiled code of the fast renderer, with the constants and records that it is compiled against.

A frame passes through these modules in turn:

1. `poses` moves the items, the camera and the lights, and marks the tiles in which something changed.
2. `passes` sorts the items, and runs the steps below for the reflection and for the scene.
3. `projection` finds where each item falls on the screen, and which level of detail of its mesh it needs there.
4. `triangles` culls the faces, and turns the rest into edge functions.
5. `raster` records the triangle that each sample sees, and for labels the geom at each pixel's centre.
6. `surfaces` lights the corners of the drawn triangles, and sets up their attributes for interpolation.
7. `shade` colours each pixel from those attributes, and from the textures through `sampling`.

numba's cache is named after the files in this folder, so compiled code must use no constant from outside it.
"""
