"""`python -m keras_ff`: trains a classifier, reports its test accuracy and saves it."""

from keras_ff.command.training import main

raise SystemExit(main())
