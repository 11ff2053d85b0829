"""The measurements behind the figures in the docs. Each module has `measure(count, out, assets)`, which yields lines."""
