"""`python train.py ...` is `nice-tf train ...`."""

import sys

from nice_tf.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
