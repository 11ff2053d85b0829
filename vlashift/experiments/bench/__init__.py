"""The measurements behind the figures in the docs.

Each module has a default `COUNT`, and a `measure(count, out, assets)` that yields the lines to print.
"""

BENCHMARKS = {
    "speed": f"{__name__}.speed",
    "speed-step": f"{__name__}.speed.step",
    "speed-stock": f"{__name__}.speed.stock",
    "speed-vector": f"{__name__}.speed.vector",
    "speed-workers": f"{__name__}.speed.workers",
    "parity": f"{__name__}.parity",
    "fidelity": f"{__name__}.fidelity",
    "endurance": f"{__name__}.endurance",
    "expert": f"{__name__}.expert",
    "resets": f"{__name__}.resets",
    "blind-replay": f"{__name__}.blind_replay",
    "report": f"{__name__}.report",
    "search": f"{__name__}.search_simulation",
    "search-grid": f"{__name__}.search_grid",
    "lerobot": f"{__name__}.lerobot",
    "interpreter": f"{__name__}.interpreter",
    "language": f"{__name__}.papers.language",
    "absvla": f"{__name__}.papers.absvla",
    "absvla-vlm": f"{__name__}.papers.absvla_vlm",
    "libero": f"{__name__}.papers.libero",
    "grounder": f"{__name__}.papers.grounder",
    "open-vocabulary": f"{__name__}.papers.open_vocabulary",
    "iva": f"{__name__}.papers.iva",
    "iva-vlm": f"{__name__}.papers.iva_vlm",
    "refine": f"{__name__}.refinement.own",
    "refine-lerobot": f"{__name__}.refinement.lerobot",
    "refine-smolvla": f"{__name__}.refinement.smolvla",
}
"""The module of each measurement, by the name that `vlashift bench` takes."""
