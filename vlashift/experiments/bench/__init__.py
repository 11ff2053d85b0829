"""The measurements behind the figures in the docs. Each module's `measure(count, out, assets)` yields lines."""
