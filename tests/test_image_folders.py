"""Which folders are splits and classes, and what becomes of the images in them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

import keras_ff as ff
from keras_ff.datasets import workers


def save(path, mode, colour, size=(4, 6), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path, **options)


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def lay_out(root, layout):
    """Each word is a folder and its number of images, which are as bright as that number."""
    for word in layout.split():
        folders, count = word.split(":")
        start, _, ends = folders.rstrip("}").partition("{")
        for end in ends.split(","):
            for number in range(int(count)):
                save(root / (start + end) / f"{number}.png", "L", int(count))
    return root


def everything(data):
    """All images of each class."""
    x, y = np.concatenate([data.x_train, data.x_test]), np.append(data.y_train, data.y_test)
    return [x[y == label] for label in range(data.num_classes)]


def test_image_folders_as_people_keep_them(tmp_path):
    save(tmp_path / "Train/cafe\u0301 noir/1.PNG", "L", 50)
    save(tmp_path / "Train/cafe\u0301 noir/more/2.png", "I;16", 50 * 257, size=(9, 9))
    save(tmp_path / "Train/red/1.png", "RGBA", (200, 0, 0, 255))
    save(tmp_path / "Train/.ipynb_checkpoints/1.png", "L", 0)
    save(tmp_path / "test/café noir/1.bmp", "RGB", (50, 50, 50))
    for stray in ("notes.txt", "red/Thumbs.db", "red/._1.png", "red/1.CR2", "red/model.h5"):
        (tmp_path / "Train" / stray).write_text("stray")
    data = ff.datasets.load(tmp_path)
    assert data.class_names == ["café noir", "red"]
    assert (data.x_train.shape, data.x_train.dtype) == ((3, 6, 4, 3), np.uint8)
    assert (data.x_train[data.y_train == 0] == 50).all()
    assert (data.x_train[data.y_train == 1] == [200, 0, 0]).all()
    assert data.y_test.tolist() == [0]


def check_cats_and_dogs(data):
    assert data.class_names == ["cat", "dog"]
    assert (data.x_train[:, 0, 0, 0].tolist(), data.x_test[:, 0, 0, 0].tolist()) == (
        [3] * 6,
        [1] * 2,
    )
    assert data.y_test.tolist() == [0, 1]


@pytest.mark.parametrize(
    "layout",
    [
        "training/{cat,dog}:3 testing/{cat,dog}:1",
        "a/b/TrainSet/{cat,dog}:3 a/b/TestSet/{cat,dog}:1 __MACOSX/a:1",
        "seg_train/seg_train/{cat,dog}:3 seg_test/seg_test/{cat,dog}:1 seg_pred/seg_pred:2",
        "train/{cat,dog}:3 test/{Cat,DOG}:1",
        "train/{cat,dog}:3 val/{cat,dog}:1 test/unknown:2",
        "train/{cat,dog}:3 val/{cat,dog}:1 test:2",
        "train/{cat,dog}:3 val/{cat,dog}:2 test/{cat,dog}:1",
        "train/{cat,dog}:3 dev/{cat,dog}:1",
        "train/{cat,dog}:3 other/{cat,dog}:1",
        "learn/{cat,dog}:3 test/{cat,dog}:1",
        "train/{cat/images,dog/images}:3 val2017/{cat,dog}:1 test/images:2",
        "cat/train:3 cat/test:1 dog/train:3 dog/test:1",
    ],
)
def test_splits_are_found(layout, tmp_path):
    check_cats_and_dogs(ff.datasets.load(lay_out(tmp_path, layout)))


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("lernen/{cat,dog}:3 abschluss/{cat,dog}:1", "same subfolders"),
        ("train/{cat,dog}:3 test/{cat,dog}:1 figures:2", "figures"),
        ("train/{cat,dog}:3 test/{cat,dog}:1 train:2", "no class's folder"),
        ("train/{cat,dog}:3 val/{cat,dog}:1 test/upload:2", "upload"),
    ],
)
def test_what_is_inferred_or_left_out_is_said(layout, message, tmp_path):
    with pytest.warns(UserWarning, match=message):
        check_cats_and_dogs(ff.datasets.load(lay_out(tmp_path, layout)))


@pytest.mark.parametrize(
    ("layout", "counts"),
    [
        ("{bus,car}:3 train/{steam,diesel}:2", {"bus": 3, "car": 3, "train": 4}),
        ("{car,test_tube,train}:3", {"car": 3, "test_tube": 3, "train": 3}),
        ("cat/{manx,persian}:2 dog/{pug,husky}:3", {"cat": 4, "dog": 6}),
        ("cat/images:3 dog/images:4", {"cat": 3, "dog": 4}),
        ("train/cat/{in,out}:2 train/dog/{in,out}:2", {"cat": 4, "dog": 4}),
        ("train/{cat,dog}:3 test:2", {"cat": 3, "dog": 3}),
    ],
)
def test_classes_are_not_taken_for_splits(layout, counts, tmp_path):
    data = ff.datasets.load(lay_out(tmp_path, layout))
    assert dict(zip(data.class_names, map(len, everything(data)), strict=True)) == counts


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("cat/{in,out}:3 dog/{in,out}:2", "'cat', 'dog' in .* are ambiguous"),
        ("train/{cat,dog}:3 samples:3", "'samples', 'train' in .* are ambiguous"),
        ("train_1/{cat,dog}:3 train_2/{cat,dog}:3", "several look like"),
        ("train/{cat,dog}:3 test/{cat,fox}:1", "held-out split has the classes 'fox'"),
        ("train:3 test:3", "named after the class"),
        ("data/train/{cat,dog}:3 data/test/{cat,dog}:1 docs:1", "splits inside 'data'"),
        ("cat:3", "two classes"),
    ],
)
def test_unclear_layouts_are_named(layout, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ff.datasets.load(lay_out(tmp_path, layout))


def test_all_that_pillow_reads_is_read_and_the_rest_is_named(tmp_path):
    root = tmp_path / "data"
    for name, kind in {"1.jfif": "JPEG", "2.avif": "AVIF", "3.tga": "TGA", "4": "PNG"}.items():
        save(root / "a" / name, "RGB", "red", format=kind)
    (root / "b").mkdir()
    (root / "b/linked").symlink_to(lay_out(tmp_path, "elsewhere:3") / "elsewhere")
    (root / "b/loop").symlink_to(root)
    assert list(map(len, everything(ff.datasets.load(root)))) == [4, 3]
    (root / "c").mkdir()
    with pytest.warns(UserWarning, match="hold no images: .*c'"):
        ff.datasets.load(root)
    for name in ("c/phone.HEIC", "c/broken.jpg"):
        (root / name).write_text("no image")
    with pytest.raises(ValueError, match=r"broken\.jpg.*phone\.HEIC"):
        ff.datasets.load(root)


def test_a_truncated_image_is_named(tmp_path):
    path = lay_out(tmp_path, "{a,b}:3") / "a/cut.png"
    write(path, np.random.default_rng(0).integers(255, size=(40, 40), dtype="uint8"))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match=r"cut\.png"):
        ff.datasets.load(tmp_path)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_strokes_show_on_a_transparent_ground(mode, ink, tmp_path):
    drawing = np.full((5, 5, 4), ink, "uint8")
    drawing[..., 3] = 255 * np.eye(5)
    Image.fromarray(drawing).convert(mode).save(tmp_path / "drawing.png")
    (pixels,) = ff.datasets.ImageFormat((5, 5)).read(str(tmp_path / "drawing.png"))
    np.testing.assert_array_equal(pixels, np.where(np.eye(5), ink, 255 - ink))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("float32", 0, 1), ("float32", 300, 3000), ("uint16", 0, 4095), ("int32", -2048, 2047)],
)
def test_deep_images_share_one_scale_which_new_files_keep(dtype, low, high, tmp_path):
    halves = np.linspace(low, high, 4096).round(6).astype(dtype).reshape(2, 32, 64)
    for name in ("1", "2", "3"):
        for label, half in enumerate(halves):
            write(tmp_path / f"{label}/{name}.tif", half)
    data, image_format = ff.datasets.load_with_format(tmp_path)
    expected = np.linspace(0, 255, 4096).reshape(2, 32, 64, 1)
    np.testing.assert_allclose(data.x_train, expected[data.y_train], atol=1e-3)
    np.testing.assert_allclose(image_format.read([tmp_path / "1/1.tif"]), expected[1:], atol=1e-3)


def test_missing_values_do_not_spoil_the_scale(tmp_path):
    for name in ("a/1", "a/2", "a/3", "b/1"):
        write(tmp_path / f"{name}.tif", np.array([[np.nan, -3e38, 10, 12, 20]], "float32"))
    assert ff.datasets.load(tmp_path).x_test.ravel().tolist() == [0, 0, 0, 51, 255]


def test_the_size_is_typical_bounded_or_chosen(tmp_path):
    sizes = [(200, 3), (600, 400), (630, 420), (660, 440), (690, 460), (720, 480)]
    for number, size in enumerate(sizes):
        save(tmp_path / f"{number % 2}/{number}.jpg", "RGB", "white", size)
    for asked, found in {None: (171, 256), 20: (20, 20), (8, 300): (8, 300)}.items():
        data = ff.datasets.load(tmp_path, image_size=asked)
        assert (data.x_train.shape[1:], data.x_train.min()) == ((*found, 3), 255)
    with pytest.raises(ValueError, match=r"18,000\.0 GB.*image_size"):
        ff.datasets.load(tmp_path, image_size=10**6)
    with pytest.raises(ValueError, match="height, width"):
        ff.datasets.load(tmp_path, image_size=(8, 8, 3))


@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "webp"])
def test_photos_are_turned_upright(kind, tmp_path):
    upright = np.repeat(np.array([0, 255], "uint8"), 16 * 16).reshape(32, 16)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("a/1", "a/2", "a/3", "b/1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.rot90(upright)).save(tmp_path / f"{name}.{kind}", exif=exif)
    np.testing.assert_allclose(ff.datasets.load(tmp_path).x_test[0, ..., 0], upright, atol=8)


def test_other_processes_read_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_MANY", 1)
    check_cats_and_dogs(ff.datasets.load(lay_out(tmp_path, "train/{cat,dog}:3 test/{cat,dog}:1")))
