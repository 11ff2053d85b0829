"""Trains the reader from the command line."""

import argparse
from pathlib import Path

from vlashift.experiments.training.reader.tuning import STEPS, train_reader

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the reader on generated sentences.")
    parser.add_argument("out", type=Path, help="the folder for the checkpoint")
    parser.add_argument("--steps", type=int, default=STEPS, help="the number of optimiser steps")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the weights and the sentences")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32", help="bf16 where the processor has it")
    for line in train_reader(**vars(parser.parse_args())):
        print(line, flush=True)
