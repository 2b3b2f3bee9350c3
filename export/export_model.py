"""`python export/export_model.py RUN ...` is `nice-tf export RUN ...`."""

import sys

from nice_tf.cli import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
