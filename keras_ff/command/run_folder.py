"""The folder that holds a run: its results, and its backup while it is unfinished."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from keras_ff.datasets import ImageFormat

#: The logs of each finished epoch.
History = list[dict[str, float]]


class RunFolder:
    """Only a folder with a `backup` in it may be written to again."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self._backup = self.path / "backup"
        self._lock, self._job = self._backup / "keras_ff.lock", self._backup / "keras_ff.json"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes sure, before training, that results can be written and replace nothing."""
        import filelock

        path = self.path
        if path.exists() and (not path.is_dir() or (any(path.iterdir()) and not self._is_ours())):
            raise ValueError(f"{str(path)!r} is not an empty folder. Give --out a new one.")
        try:
            self._backup.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self._lock).acquire(timeout=0)
        except filelock.Timeout:
            raise ValueError(
                f"Another command is training in {str(path)!r}. Wait for it, or give --out "
                "another folder."
            ) from None
        except OSError as error:
            raise ValueError(
                f"Cannot write to {str(path)!r} ({error.strerror}). Give --out another folder."
            ) from error
        try:
            with lock:
                yield
        finally:
            if not self._job.exists():
                shutil.rmtree(self._backup)

    def _is_ours(self) -> bool:
        return self._job.exists() or self._lock.exists()

    def begin(self, job: dict[str, Any]) -> None:
        """Notes what is being trained, which must be what any earlier work here was for."""
        if not (self._epochs() or (self.path / "model.keras").exists()):
            return _write(self._job, job)
        earlier = _read(self._job) if self._job.exists() else {}
        if changes := [f"{k} was {earlier.get(k)}" for k, v in job.items() if earlier.get(k) != v]:
            raise ValueError(
                f"{str(self.path)!r} holds an unfinished run in which {' and '.join(changes)}. "
                "Repeat that command to go on, or give --out a new folder."
            )

    def back_up(self, model: keras.Model, history: History) -> None:
        """Saves an epoch in one move, so that a kill at any instant leaves a whole backup."""
        older, draft = self._epochs(), self._backup / "draft"
        draft.mkdir(exist_ok=True)
        model.save(draft / "model.keras")
        _write(draft / "history.json", history)
        draft.rename(self._backup / f"epoch-{len(history):06}")
        for folder in older:
            shutil.rmtree(folder)

    def restore(self) -> tuple[keras.Model, History] | None:
        if not (epochs := self._epochs()):
            return None
        last = epochs[-1]
        return keras.models.load_model(last / "model.keras"), _read(last / "history.json")

    def _epochs(self) -> list[Path]:
        return sorted(self._backup.glob("epoch-*"))

    def save(
        self, model: keras.Model, names: list[str], images: ImageFormat | None, history: History
    ) -> None:
        _write(self.path / "classes.json", names)
        _write(self.path / "history.json", history)
        if images is not None:
            _write(self.path / "images.json", images._asdict())
        model.save(self.path / "model.keras")

    def finish(self) -> None:
        """Lets the backup go."""
        self._job.unlink()

    def load(self) -> tuple[keras.Model, list[str], ImageFormat]:
        """What it takes to classify new images."""
        if not (self.path / "model.keras").exists():
            raise FileNotFoundError(
                f"There is no model.keras in {str(self.path)!r}. Give the --out folder of "
                "`python -m keras_ff`, and run that command again if it did not finish."
            )
        if not (self.path / "images.json").exists():
            raise ValueError(
                f"{str(self.path)!r} has no images.json, so its model is not known to take images. "
                "Train on a folder of images, or open model.keras with Keras and give it arrays."
            )
        model = keras.models.load_model(self.path / "model.keras", compile=False)
        image_format = ImageFormat(**_read(self.path / "images.json"))
        return model, _read(self.path / "classes.json"), image_format


def _write(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value), encoding="utf-8")


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
