"""Trains the reader on generated sentences: `python -m vlashift.experiments.training.reader FOLDER`.

1. `material` holds model-written words and sentence frames, in the notation that `grammar` expands.
2. `things` draws the objects of a sentence, and `plots` the steps that involve them.
3. `sentences` words a plot, and keeps the place of each noun phrase.
4. `batches` turns those into tensors, and `tuning` fits the network.

Nothing here may come from `wrappers/wording`, which holds the wordings that policies and the reader are tested on.
"""
