"""The records and buffers that Python hands to the kernels.

Images are stored as tiles, row by row. A tile is a square of pixels with one pixel for each SIMD lane. A colour is
packed into one int32, with red in its lowest byte, and then green and blue.
"""

from typing import NamedTuple

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array

TILE_SIDE = 4
MAX_SAMPLES = 4
"""An image has this many samples in each pixel. A reflection and labels have one, at the pixel's centre."""

CORNER_SIZE = 5
"""Each corner of a face has this many attributes: three for the normal, then the texture coordinates u and v."""
MAX_MIP_LEVELS = 16
CUBE_FACES = 6

# An item's texture coordinates come from its mesh, from a point's x and y, or from a point's direction.
UV_MAPPING = 0
PLANAR_MAPPING = 1
CUBE_MAPPING = 2

LEVEL = np.dtype([("first_patch", "i8"), ("patch_count", "i8"), ("face_count", "i8"), ("error", "f8")])
"""A level of detail is a range of a mesh's patches. Its error is in metres."""
PATCH = np.dtype([("first_face", "i8"), ("face_count", "i8"), ("bounds", "f8", (2, 3))])
"""A patch, or meshlet, is a range of neighbouring faces with its own bounding box."""

ITEM = np.dtype(
    [
        ("geom", "i8"),
        ("site", "i8"),
        ("geom_type", "i8"),
        ("triangles", "i8"),
        ("corners", "i8"),
        ("patches", "i8"),
        ("levels", "i8"),
        ("level_count", "i8"),
        ("bounds", "f8", (2, 3)),
        ("position", "f8", 3),
        ("rotation", "f8", (3, 3)),
        ("scale", "f8", 3),
        ("rgba", "f8", 4),
        ("is_opaque", "i8"),
        ("emission", "f8"),
        ("specular", "f8"),
        ("shininess", "f8"),
        ("reflectance", "f8"),
        ("mirror_offset", "f8"),
        ("texture", "i8"),
        ("mapping", "i8"),
        ("texture_scale", "f8", 3),
    ]
)
"""The record of an item, which is one visible geom or site.

Attributes:
    geom: The geom's id, or -1 for a site.
    site: The site's id, or -1 for a geom.
    geom_type: Its shape, as a value of `mujoco.mjtGeom`.
    triangles: The address of its mesh's array of that name. Each mesh lies apart, so that any models can share it.
    corners: Likewise.
    patches: Likewise.
    levels: Likewise.
    level_count: The number of its levels of detail.
    bounds: The lowest and highest corners of its bounding box, in its mesh's coordinates.
    position: Its origin in the world, in metres.
    rotation: The rotation from its own frame to the world's.
    scale: The factors that take its mesh's coordinates to metres.
    rgba: Its colour and opacity.
    is_opaque: Whether it hides what lies behind it.
    emission: Its material's emission.
    specular: Its material's specular factor.
    shininess: Its material's shininess.
    reflectance: Its material's reflectance if it is the mirror, and otherwise 0.
    mirror_offset: The height of its top face above its origin, in metres, if it is the mirror.
    texture: Its texture's id, or -1 for none.
    mapping: `UV_MAPPING`, `PLANAR_MAPPING` or `CUBE_MAPPING`.
    texture_scale: The factors on its mesh's coordinates in a planar or cube mapping.
"""

LIGHT = np.dtype(
    [
        ("id", "i8"),
        ("is_spot", "i8"),
        ("position", "f8", 3),
        ("direction", "f8", 3),
        ("ambient", "f8", 3),
        ("diffuse", "f8", 3),
        ("specular", "f8", 3),
        ("attenuation", "f8", 3),
        ("cos_cutoff", "f8"),
        ("exponent", "f8"),
    ]
)
"""The record of a light holds MuJoCo's fields, in the world's frame.

The headlight's id is -1. A light that is not a spot is directional.
"""

VIEW = np.dtype(
    [
        ("projection", "f8", (3, 4)),
        ("eye", "f8", 3),
        ("winding", "f8"),
        ("clip_plane", "f8", 3),
        ("near", "f8"),
        ("far", "f8"),
        ("focal_length", "f8"),
        ("tolerance", "f8"),
        ("max_label_error", "f8"),
        ("brightness", "f8"),
        ("width", "i8"),
        ("height", "i8"),
        ("tiles_across", "i8"),
        ("rect", "i8", 4),
    ]
)
"""The record of a view, which is a camera as it sees the scene directly or in the mirror.

A view projects a point in the world to screen coordinates, which are homogeneous: `(x * depth, y * depth, depth)`.
Here x and y are in pixels, rightwards and downwards from the image's top left corner, and the depth is in metres along
the optical axis.

Attributes:
    projection: The matrix from the world to screen coordinates.
    eye: The camera's position in the world, in metres.
    winding: 1, or -1 in a mirror, which reverses the order of each triangle's corners.
    clip_plane: The near plane, or the mirror's plane. A point `p` in screen coordinates shows only if
        `dot(clip_plane, p) > 1`.
    near: The depth of the near plane, in metres.
    far: The depth of a pixel that sees nothing.
    focal_length: The camera's focal length, in pixels.
    tolerance: The error that a simplified mesh may have, in metres for each metre of its distance.
    max_label_error: The error that it may have in labels at any distance, in metres.
    brightness: The factor on each item's own colour: 1, or the mirror's reflectance.
    width: The image's width, in pixels.
    height: The image's height, in pixels.
    tiles_across: The number of tiles in a row of the image.
    rect: The rectangle of tiles that the view fills: all of them, or those around the mirror.
"""

BLOCK = np.dtype([("tiles", "i8"), ("lane", "i8"), ("first_tile", "i8"), ("x", "f4"), ("y", "f4")], align=True)
"""The record of a square of tiles in which a face waits to be drawn.

Attributes:
    tiles: The tiles that are left to draw, as bits.
    lane: The face's lane in its batch.
    first_tile: The index of the top left tile in the image.
    x: The left of that tile, in pixels.
    y: Its top.
"""

# `Frame.views` holds these two.
DIRECT_VIEW = 0
MIRROR_VIEW = 1


class Frame(NamedTuple):
    """All that one camera's picture is drawn from, as it stood when it was last posed.

    Attributes:
        items: The `ITEM` records.
        mirror: The index of the item that reflects, or -1.
        lights: The `LIGHT` records.
        views: Two `VIEW` records.
        dirty: Whether each tile has to be drawn again. The memory after it has room for a block at the last tile.
    """

    items: Array
    mirror: int
    lights: Array
    views: Array
    dirty: Array


class ZBuffer(NamedTuple):
    """What each of some samples sees, in runs of lanes.

    Attributes:
        inverse_depth: One over the depth in metres, or 0.
        ids: The id of a triangle, or in labels that of a geom, or -1.
    """

    inverse_depth: Array
    ids: Array


class Target(NamedTuple):
    """The buffers that an item is drawn into.

    Attributes:
        image: The visibility buffer of one band of the image. Each tile takes one run of lanes for each sample.
        first_tile: The index in the image of the band's first tile.
        samples: The number of its samples in a pixel, or 0 to leave it alone.
        labels: The geoms at the pixel centres of the whole image.
        geom: The id to write there, or -1 to leave them alone.
    """

    image: ZBuffer
    first_tile: int
    samples: int
    labels: ZBuffer
    geom: int


class Scratch(NamedTuple):
    """The working memory of the kernels, which allocate nothing. No frame depends on what it held before.

    Each batch of faces that wins a sample takes the next run of triangle ids, and the faces that won are listed.

    Attributes:
        band: The visibility buffer for one band of an image.
        reflection: The tiles of the image in the mirror.
        order: The indices of the items, in the order in which they are drawn.
        sort_keys: The numbers by which they were sorted.
        triangle_ids: The id of each listed triangle.
        triangle_items: The index of its item.
        triangle_faces: The index of its face in its mesh.
        surfaces: The table that `surfaces` describes, with a row for each triangle id.
        planes: The table that `triangles` describes, for the batch of faces that is being drawn.
        tile_rects: The left, top, right and bottom of those faces, each a run of lanes.
        blocks: The queue of `BLOCK` records for those faces.
        layers: The queue that `shade` describes.
        layer_tiles: The index of each layer's tile.
        layer_lookups: The number of each layer's lookups.
        lookup_texels: The queue that `sampling` describes, with addresses until they are replaced by texels.
        lookup_fractions: The fractions of those lookups.
    """

    band: ZBuffer
    reflection: Array
    order: Array
    sort_keys: Array
    triangle_ids: Array
    triangle_items: Array
    triangle_faces: Array
    surfaces: Array
    planes: Array
    tile_rects: Array
    blocks: Array
    layers: Array
    layer_tiles: Array
    layer_lookups: Array
    lookup_texels: Array
    lookup_fractions: Array
