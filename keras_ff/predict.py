"""`python -m keras_ff.predict DIR FILE…`: names the class of new images."""

from keras_ff.command.prediction import Prediction, classify, main

__all__ = ["Prediction", "classify"]

if __name__ == "__main__":
    raise SystemExit(main())
