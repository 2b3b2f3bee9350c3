import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image

from nice_tf import InputError
from nice_tf.core.errors import use_command_line_syntax
from nice_tf.core.options import ReadOptions
from nice_tf.data.source_dispatch import open_source
from nice_tf.storage.run_metadata import read_metadata
from tests.data.samples import PIXELS, encode_rows, read_splits, save_image
from tests.support import ROOT


def test_open_image_files_decodes_every_mode_to_upright_uint8():
    gray = PIXELS[0]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    is_opaque = np.broadcast_to(np.arange(8) < 4, gray.shape)
    gray_and_alpha = np.dstack([gray, 255 * is_opaque]).astype(np.uint8)
    save_image("images/a/16.png", Image.fromarray(gray.astype(np.uint16) * 257))
    save_image("images/a/nested/palette.PNG", Image.fromarray(gray).convert("P"))
    save_image("images/b/alpha.png", Image.fromarray(gray_and_alpha))
    save_image("images/b/rotated.png", Image.fromarray(np.rot90(gray)), exif=exif)
    for path in ("images/.DS_Store", "images/a/._16.png", "images/notes.txt"):
        Path(path).write_text("not an image")
    source = open_source("images", ReadOptions())
    (chunk,) = source.iter_chunks()
    expected = [gray, gray, np.where(is_opaque, gray, 255), gray]
    np.testing.assert_array_equal(chunk.pixels[..., 0], expected)
    assert chunk.labels.tolist() == ["a", "a", "b", "b"]
    assert "notes.txt" in source.notes[0]


def test_open_image_files_decodes_all_as_rgb_if_one_has_color():
    save_image("images/a.png", Image.fromarray(PIXELS[0].astype(np.uint16) * 257))
    save_image("images/b.JPG", Image.new("CMYK", (8, 6), (0, 255, 255, 0)))
    (chunk,) = open_source("images", ReadOptions()).iter_chunks()
    np.testing.assert_array_equal(chunk.pixels[0], np.dstack([PIXELS[0]] * 3))
    np.testing.assert_allclose(chunk.pixels[1, 0, 0], [255, 0, 0], atol=3)


def test_open_image_files_rejects_mixed_sizes_unless_resized():
    for index in range(8):
        split = "test" if index < 2 else "train"
        save_image(f"images/{split}/cats/{index}.png", Image.new("L", (8 + index // 7, 6), 99))
    message = r"(?=.*0\.png is 6 x 8)(?=.*7\.png is 6 x 9).*--image_size"
    with use_command_line_syntax(), pytest.raises(InputError, match=message):
        read_splits("images")
    splits = read_splits("images", image_size="4x5", condition="label")
    assert (splits.schema.shape, len(splits.test)) == ((4, 5, 1), 2)
    assert splits.schema.conditions[0].categories == ("cats",)
    assert (splits.validation.x == 99).all()


@pytest.fixture
def png_bytes():
    save_image("images/valid.png", Image.fromarray(PIXELS[0]))
    return Path("images/valid.png").read_bytes()


def test_open_image_files_names_truncated_file(png_bytes):
    Path("images/truncated.png").write_bytes(png_bytes[:60])
    with pytest.raises(InputError, match=r"truncated\.png is not a readable image"):
        read_splits("images")


@pytest.mark.parametrize("side", [9000, 90_000])
def test_open_image_files_names_oversized_file(png_bytes, side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    checksum = struct.pack(">I", zlib.crc32(header))
    Path("images/oversized.png").write_bytes(png_bytes[:12] + header + checksum + png_bytes[33:])
    with pytest.raises(InputError, match=r"oversized\.png unpacks to over"):
        read_splits("images")


DEEP_PIXELS = np.random.default_rng(0).integers(900, 1100, (8, 6, 8, 3), dtype=np.uint16)


def write_png_directory(pixels):
    Path("images").mkdir()
    for index, image in enumerate(pixels):
        Path(f"images/{index:02}.png").write_bytes(tf.io.encode_png(image).numpy())


@pytest.mark.parametrize("image_size", [None, 5])
@pytest.mark.parametrize("pixels", [DEEP_PIXELS[..., :1], DEEP_PIXELS, PIXELS[..., None]])
def test_files_and_array_of_same_pixels_give_same_rows(pixels, image_size):
    write_png_directory(pixels)
    actual, expected = (read_splits(data, image_size=image_size) for data in ("images", pixels))
    assert (actual.schema, actual.fingerprint) == (expected.schema, expected.fingerprint)
    np.testing.assert_array_equal(*(encode_rows(actual.schema, x) for x in ("images", pixels)))


def test_16_bit_files_are_scaled_only_if_lossless_or_requested():
    write_png_directory(DEEP_PIXELS[..., :1])
    schema = read_splits(PIXELS).schema
    with pytest.raises(InputError, match="bit_depth=8"):
        encode_rows(schema, "images")
    assert encode_rows(schema, "images", bit_depth="8").max() == 4
    save_image("images/shallow.png", Image.fromarray(PIXELS[0]))
    with pytest.raises(InputError, match=r"differ in bit depth.*bit_depth=8"):
        read_splits("images")


def test_run_of_format_5_scales_16_bit_files():
    metadata = read_metadata(ROOT / "tests/formats/5/images")
    assert ReadOptions.from_stored(metadata.options).bit_depth == "8"


@pytest.mark.parametrize("pixels", [PIXELS[0], DEEP_PIXELS[0, ..., 0]])
def test_open_image_files_rotates_tiff_once(pixels):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_image("images/rotated.tif", Image.fromarray(np.rot90(pixels)), exif=exif)
    save_image("images/upright.tif", Image.fromarray(pixels))
    (chunk,) = open_source("images", ReadOptions()).iter_chunks()
    np.testing.assert_array_equal(chunk.pixels[..., 0], [pixels, pixels])


def list_split_files(iter_chunks):
    return iter_chunks and [name for chunk in iter_chunks() for name in chunk.file_names]


@pytest.mark.parametrize("prefix", ["", "bottle/"])
def test_only_train_directory_trains(prefix):
    names = ["train/good", "Val/good", "test/good", "test/hole"]
    files = [f"{prefix}{name}/0.png" for name in names]
    for file in files:
        save_image(f"images/{file}", Image.fromarray(PIXELS[0]))
    save_image(f"images/{prefix}ground_truth/hole/0.png", Image.new("RGB", (3, 3)))
    source = open_source("images", ReadOptions())
    assert list_split_files(source.iter_chunks) == files[:1]
    assert list_split_files(source.iter_validation_chunks) == files[1:2]
    assert list_split_files(source.iter_test_chunks) == files[2:]
    (chunk,) = source.iter_test_chunks()
    assert chunk.labels.tolist() == (["bottle"] * 2 if prefix else ["good", "hole"])
    assert chunk.pixels.shape == (2, 6, 8, 1)
    assert "ground_truth/hole/0.png" in source.notes[0]


def test_defects_in_test_directory_need_no_training_label():
    for index, pixels in enumerate(PIXELS):
        directory = ("train/good", "test/hole", "ground_truth/hole")[index % 3]
        save_image(f"images/{directory}/{index}.png", Image.fromarray(pixels))
    splits = read_splits("images")
    assert (len(splits.train) + len(splits.validation.x), len(splits.test)) == (10, 10)


@pytest.mark.parametrize(
    ("directories", "expected_labels", "test_count"),
    [
        (["bus", "train"], ["bus", "train"], 0),
        (["train/a", "train/b"], ["a", "b"], 0),
        (["test/a"], ["a"], 0),
        (["training/a", "testing/a"], ["a"], 1),
        (["train/a", "val/b"], ["a"], 1),
    ],
)
def test_directory_names_give_splits_and_labels(directories, expected_labels, test_count):
    for directory in directories:
        save_image(f"images/{directory}/0.png", Image.fromarray(PIXELS[0]))
    source = open_source("images", ReadOptions())
    assert next(source.iter_chunks()).labels.tolist() == expected_labels
    assert len(list_split_files(source.iter_test_chunks) or []) == test_count
    source = open_source("images", ReadOptions(), find_splits=False)
    assert len(list_split_files(source.iter_chunks)) == len(directories)


def test_tiff_stack_is_rejected_and_animation_is_noted():
    first, *others = map(Image.fromarray, PIXELS[:10])
    save_image("stack.tif", first, save_all=True, append_images=others)
    with pytest.raises(InputError, match=r"stack\.tif is a TIFF of 10 pages"):
        open_source("stack.tif", ReadOptions())
    save_image("movie.gif", first, save_all=True, append_images=others)
    assert "first frame" in open_source("movie.gif", ReadOptions()).notes[0]


def test_tiff_thumbnail_is_ignored():
    thumbnail = Image.new("L", (2, 2))
    thumbnail.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    save_image("scan.tif", Image.fromarray(PIXELS[0]), save_all=True, append_images=[thumbnail])
    (chunk,) = open_source("scan.tif", ReadOptions()).iter_chunks()
    np.testing.assert_array_equal(chunk.pixels[..., 0], PIXELS[:1])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize(("dtype", "bit_depth"), [("u1", None), ("<u2", None), ("<u2", "8")])
def test_white_is_zero_tiff_has_right_polarity(dtype, bit_depth, compression):
    pixels = PIXELS[0].astype(dtype) * (np.iinfo(dtype).max // 255)
    save_image("scan.tif", Image.fromarray(~pixels), compression=compression)
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    Path("scan.tif").write_bytes(
        Path("scan.tif").read_bytes().replace(black_is_zero, white_is_zero)
    )
    (chunk,) = open_source("scan.tif", ReadOptions(bit_depth=bit_depth)).iter_chunks()
    np.testing.assert_array_equal(chunk.pixels[0, ..., 0], PIXELS[0] if bit_depth else pixels)
